"""The kernels that users pass as `step=`, and how each is set up for a block of variables."""

from mixwell.sampling.steps.base import Step, Update, check_count
from mixwell.sampling.steps.hamiltonian import NUTS, HamiltonianMC
from mixwell.sampling.steps.metropolis import Metropolis

__all__ = ["NUTS", "HamiltonianMC", "Metropolis", "Step", "Update", "check_count"]
