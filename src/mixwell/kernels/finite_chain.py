"""A path of a Markov chain on finitely many states."""

from mixwell.kernels.random import uniform
from mixwell.native import EntryPoint, doubles, integers


@EntryPoint
def walk(generator: int, starts: int, targets: int, cumulative: int, path: int, length: int) -> int:
    """Fill in a path after its first state, from a CSR matrix whose rows hold running sums."""
    states = integers(path)
    for t in range(1, length):
        low, high = integers(starts)[states[t - 1]], integers(starts)[states[t - 1] + 1] - 1
        level = uniform(generator)
        while low < high:
            middle = (low + high) // 2
            if doubles(cumulative)[middle] < level:
                low = middle + 1
            else:
                high = middle
        states[t] = integers(targets)[low]
    return 0
