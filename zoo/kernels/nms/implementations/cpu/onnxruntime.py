"""The baseline: onnxruntime's own operator on one thread. Needs `onnx` and `onnxruntime`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from ._common import Array, Run, write_rows

# In the operator's order, with the dtypes that it takes.
_INPUTS: dict[str, np.dtype[Any]] = {
    "boxes": np.dtype(np.float32),
    "scores": np.dtype(np.float32),
    "max_output_boxes_per_class": np.dtype(np.int64),
    "iou_threshold": np.dtype(np.float32),
    "score_threshold": np.dtype(np.float32),
}


def prepare(case: Any) -> Run:
    given = {name: dtype for name, dtype in _INPUTS.items() if name in case.inputs}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = _model(given, int(case.attrs.get("center_point_box", 0)))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Array]) -> None:
        feed = {name: np.asarray(inputs[name], dtype) for name, dtype in given.items()}
        write_rows(outputs["selected_indices"], session.run(None, feed)[0])

    return run


def _model(given: Mapping[str, np.dtype[Any]], center_point_box: int) -> bytes:
    names = [name if name in given else "" for name in _INPUTS]
    node = helper.make_node("NonMaxSuppression", names, ["rows"], center_point_box=center_point_box)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in given.items()
    ]
    rows = helper.make_tensor_value_info("rows", TensorProto.INT64, None)
    graph = helper.make_graph([node], "nms", inputs, [rows])
    # The onnx package defaults to its newest IR version, which onnxruntime may not read yet.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    return bytes(model.SerializeToString())
