"""MTCNN's three networks (Zhang et al., 2016) as ONNX graphs, with facenet-pytorch's weights.

Each takes uint8 pictures (n, h, w, 3) and gives one output whose second axis holds the logit of
"face", four offsets for the box's edges and, from the last network, five x and five y.
"""

from typing import Any

import numpy as np

from facegraph.photos.extras import require
from facegraph.photos.kept_graphs import kept_graph
from facegraph.photos.published import mtcnn_weights

# The window of the max-pool after each convolution (0 for none), and the layers that follow.
LAYERS = {
    "pnet": ((2, 0, 0), None, ("conv4_1", "conv4_2")),
    "rnet": ((3, 3, 0), "dense4", ("dense5_1", "dense5_2")),
    "onet": ((3, 3, 2, 0), "dense5", ("dense6_1", "dense6_2", "dense6_3")),
}


def graph(name: str) -> bytes:
    """The ONNX file of `pnet`, `rnet` or `onet`."""
    return kept_graph(name, lambda: _build(name).SerializeToString())


def _build(name: str) -> Any:
    onnx = require("onnx")
    state = {key: value.numpy() for key, value in mtcnn_weights(name).items()}
    pools, dense, heads = LAYERS[name]
    nodes: list[Any] = []
    constants: list[Any] = []

    def add(operator: str, *arrays: np.ndarray, **attributes: Any) -> None:
        inputs = [f"w{len(nodes)}_{i}" for i in range(len(arrays))]
        constants.extend(map(onnx.numpy_helper.from_array, arrays, inputs))
        wires = [f"x{len(nodes)}", *inputs], [f"x{len(nodes) + 1}"]
        nodes.append(onnx.helper.make_node(operator, *wires, **attributes))

    add("Cast", to=onnx.TensorProto.FLOAT)
    add("Sub", np.array(127.5, np.float32))
    add("Transpose", perm=[0, 3, 1, 2])  # next to a convolution, it costs nothing
    state["conv1.weight"] = state["conv1.weight"] / 128  # in place of dividing every pixel
    for i, window in enumerate(pools, 1):
        add("Conv", state[f"conv{i}.weight"], state[f"conv{i}.bias"])
        add("PRelu", state[f"prelu{i}.weight"][:, None, None])
        if window:
            add("MaxPool", kernel_shape=[window] * 2, strides=[2, 2], ceil_mode=1)
    if dense:
        add("Transpose", perm=[0, 3, 2, 1])
        add("Flatten")
        add("Gemm", state[f"{dense}.weight"], state[f"{dense}.bias"], transB=1)
        add("PRelu", state[f"prelu{len(pools) + 1}.weight"])
    merged = []
    for part in ("weight", "bias"):
        classes, *rest = (state[f"{head}.{part}"] for head in heads)
        merged.append(np.concatenate([classes[1:] - classes[:1], *rest]))
    if dense:
        add("Gemm", *merged, transB=1)
    else:
        add("Conv", *merged)

    value = onnx.helper.make_tensor_value_info
    inputs = [value("x0", onnx.TensorProto.UINT8, ["n", "h", "w", 3])]
    outputs = [value(f"x{len(nodes)}", onnx.TensorProto.FLOAT, None)]
    return onnx.helper.make_model(
        onnx.helper.make_graph(nodes, name, inputs, outputs, constants),
        ir_version=8,
        opset_imports=[onnx.helper.make_opsetid("", 17)],
    )
