"""Published transfer matrices, in minutes and deviation variables, a row for each output."""

from latentloop.models.dynamics.transfer import Element, TransferMatrix

# Alatiqi's side-stream column with a stripper: Ind. Eng. Chem. Process Des. Dev. 25:762 (1986).
# Inputs: reflux, reboiler heat, stripper heat, stripper feed. The signs follow a textbook reprint;
# those of g31 and g43 are uncertain.
COLUMN: TransferMatrix = (
    (
        Element(4.09, (33.0, 8.3), delay=1.3),
        Element(-6.36, (31.6, 20.0), delay=1.2),
        Element(-0.25, (21.0,), delay=1.4),
        Element(-0.49, (22.0, 22.0), delay=6.0),
    ),
    (
        Element(-4.17, (45.0,), delay=5.0),
        Element(6.93, (44.6,), delay=1.02),
        Element(-0.05, (34.5, 34.5), delay=6.0),
        Element(1.53, (48.0,), delay=3.8),
    ),
    (
        Element(1.73, (13.0, 13.0), delay=18.0),
        Element(5.11, (13.3, 13.3), delay=12.0),
        Element(4.61, (18.5,), delay=1.01),
        Element(-5.49, (15.0,), delay=1.5),
    ),
    (
        Element(-11.2, (43.0, 6.5), delay=2.6),
        Element(14.0, (45.0,), leads=(10.0,), delay=0.02, denominator=(17.4, 3.0, 1.0)),
        Element(0.1, (31.6, 5.0), delay=0.05),
        Element(4.49, (48.0, 6.3), delay=0.6),
    ),
)

# Wood and Berry's methanol-water column.
# Inputs: reflux and steam. Outputs: top and bottom composition.
WOOD_BERRY: TransferMatrix = (
    (Element(12.8, (16.7,), delay=1.0), Element(-18.9, (21.0,), delay=3.0)),
    (Element(6.6, (10.9,), delay=7.0), Element(-19.4, (14.4,), delay=3.0)),
)
