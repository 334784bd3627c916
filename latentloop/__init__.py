"""Online process monitoring and control with latent-variable models, over MQTT."""
