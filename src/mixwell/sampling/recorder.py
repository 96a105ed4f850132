"""Writes a row of the trace where that takes drawing the unknowns that were summed out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixwell.backends import Function, Port
from mixwell.backends.memory import SLACK, round_up
from mixwell.distributions import FAMILIES
from mixwell.graph import Node, placeholder
from mixwell.kernels import recording
from mixwell.kernels.state import State, record_type
from mixwell.model import Joint, Unknown
from mixwell.sampling.steps import Step, Update
from mixwell.sampling.target import Layout


class DrawingRecorder:
    """Its `entry` takes (row, values, anything, generator), and fills `noise` for the `writer`."""

    def __init__(self, layout: Layout, outputs: Sequence[Node], noise: Sequence[Node]) -> None:
        inputs = Port.packed(noise)
        self.writer = Function(
            Port(writes=Port.packed(outputs)), Port(reads=layout.slots), Port(reads=inputs)
        )
        start, count = round_up(self.writer.scratch_size + SLACK, 8), Port.size(inputs)
        self._table = np.array([self.writer.entry.ctypes.data, start, count])
        self.entry = np.array([recording.record_with_noise.address, self._table.ctypes.data])
        self.scratch_size, self.calls_python = start + count, self.writer.calls_python


class Idle(Step):
    """For a model in which the recorder draws everything. A chain still needs a kernel."""

    entry = recording.stay
    statistics = {}
    default_tune = None

    def new_state(self, update: Update) -> State:
        return State(record_type(), update.block.size)

    @staticmethod
    def given_work(joint: Joint) -> Joint:
        """The joint with an unknown that can take one value only."""
        node = placeholder("nothing", (), "int")
        certain = Unknown("nothing", node, FAMILIES["DiscreteUniform"].dist(0, 0))
        return replace(joint, unknowns=[*joint.unknowns, certain])
