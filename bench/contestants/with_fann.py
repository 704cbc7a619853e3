"""FANN, a C library (Debian's libfann2). It has the classic recipe only."""

import ctypes
import ctypes.util
from ctypes import c_float, c_int, c_uint, c_void_p

import numpy as np

from workloads import CLASSIC_RATE

SIGMOID, INCREMENTAL, LINEAR_ERROR = 3, 0, 0


class TrainData(ctypes.Structure):
    """`rows` points to the inputs' rows and to the targets', each lying end to end."""

    _fields_ = (
        ("error", c_void_p * 3),
        ("sizes", c_uint * 3),
        ("rows", ctypes.POINTER(c_void_p) * 2),
    )


def prepare(workload, device):
    library = ctypes.util.find_library("floatfann")
    if not library or (workload.kind, workload.dtype, device) != ("classic", "float32", "cpu"):
        return None
    fann = ctypes.CDLL(library)
    fann.fann_create_standard_array.restype = c_void_p
    fann.fann_create_train.restype = ctypes.POINTER(TrainData)
    fann.fann_run.restype = ctypes.POINTER(c_float)
    inputs, *_, outputs = sizes = workload.sizes

    def fit(x, y, epochs):
        network = c_void_p(
            fann.fann_create_standard_array(len(sizes), (c_uint * len(sizes))(*sizes))
        )
        fann.fann_set_activation_function_hidden(network, c_int(SIGMOID))
        fann.fann_set_activation_function_output(network, c_int(SIGMOID))
        fann.fann_set_training_algorithm(network, c_int(INCREMENTAL))
        fann.fann_set_train_error_function(network, c_int(LINEAR_ERROR))
        fann.fann_set_learning_rate(network, c_float(CLASSIC_RATE))
        bound = float(np.abs(workload.initial_parameters()[0][0]).max())
        fann.fann_randomize_weights(network, c_float(-bound), c_float(bound))
        data = fann.fann_create_train(len(x), inputs, outputs)
        for rows, array in zip(data.contents.rows, (x, workload.targets(y)), strict=True):
            ctypes.memmove(rows[0], array.ctypes, array.nbytes)
        for _ in range(epochs):
            if workload.shuffle:
                fann.fann_shuffle_train_data(data)
            fann.fann_train_epoch(network, data)
        fann.fann_destroy_train(data)
        return lambda rows: np.array([fann.fann_run(network, row.ctypes)[:outputs] for row in rows])

    return fit
