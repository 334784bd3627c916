"""Linear dynamics with dead times: exact sampling, latent channels and identification."""
