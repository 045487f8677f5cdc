"""Works out the IoU in float64, so some pairs land on the other side of the threshold."""

import numpy as np

from ._flawed import Flaws

prepare = Flaws(iou_dtype=np.float64).prepare
