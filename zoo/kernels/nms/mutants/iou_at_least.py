"""Suppresses at IoU >= threshold, where ONNX asks for >."""

import numpy as np

from ._flawed import Flaws

prepare = Flaws(iou_test=np.greater_equal).prepare
