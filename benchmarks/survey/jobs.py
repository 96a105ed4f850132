"""How the survey's modules declare what is to be timed.

    summary = Job("summary", "Python", sizes=(5, 500, 5000), unit="scalars")

    @summary.by("mixwell")
    def _(size):
        import mixwell as pm

        trace = ...                       # not timed
        return lambda: pm.summary(trace)  # timed

A sampler returns two functions: the second gives the smallest ESS of what the first returned.
Engines are imported inside these functions, since peers may live in another environment.
"""

from dataclasses import dataclass, field

JOBS = {}


@dataclass
class Job:
    name: str
    interface: str
    # Small, middling and large, in proportion to the work. The last two show how time grows.
    sizes: tuple[int, int, int]
    unit: str
    engines: dict = field(default_factory=dict)

    def __post_init__(self):
        if JOBS.setdefault(self.key, self) is not self:
            raise ValueError(f"two jobs are called {self.key}")

    @property
    def key(self):
        return f"{self.name} ({self.interface})"

    def by(self, engine):
        def register(prepare):
            self.engines[engine] = prepare
            self.module = prepare.__module__
            return prepare

        return register
