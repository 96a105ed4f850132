"""Random programs: printed and parsed back, run against a plain interpreter, and damaged."""

import math
import random
import re
import statistics
import warnings
from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import mixwell as pm
from mixwell.bugs.source import Source
from mixwell.bugs.syntax import Number, Reference, parse

SPACES = [" ", "\n", "\t", "\r\n", " # x <- (1\n", "/* } \n*/", " /**/ "]
NAMES = st.sampled_from(["x", "T", "C", "c", "mean", "a.b", "y_1", "index", "forest", "e1", "data"])
FUNCTIONS = st.sampled_from(["c", "t", "log", "interp.lin"])
NUMBERS = st.sampled_from(["1", "20", "0.5", ".5", "2.", "1.0E-3", "1e+5"])
# How tightly each operator binds, and how tightly its left and right operands must.
BINARY = {
    "||": (1, 1, 2),
    "&&": (2, 2, 3),
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], (3, 4, 4)),
    **dict.fromkeys(["*", "/"], (5, 5, 6)),
    "%*%": (6, 6, 7),
    ":": (7, 8, 8),
    **dict.fromkeys(["^", "**"], (9, 10, 8)),
}
LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


def references(indices):
    some = st.lists(st.none() | indices, max_size=3)
    return st.builds(lambda name, parts: ("[", name, *parts), NAMES, some)


def compounds(parts):
    return (
        st.tuples(st.sampled_from(list(BINARY)), parts, parts)
        | st.tuples(st.just("-"), parts)
        | st.builds(lambda terms: ("+", *terms), st.lists(parts, min_size=2, max_size=4))
        | st.builds(lambda f, xs: (f, *xs), FUNCTIONS, st.lists(parts, min_size=1, max_size=3))
        | references(parts)
    )


EXPRESSIONS = st.recursive(NUMBERS | references(st.nothing()), compounds, max_leaves=8)
LIMITS = st.tuples(st.sampled_from("TIC"), st.none() | EXPRESSIONS, st.none() | EXPRESSIONS)
LAWS = st.builds(lambda xs: ("dnorm", *xs), st.lists(EXPRESSIONS, max_size=3))
STATEMENTS = st.recursive(
    st.tuples(st.sampled_from(["<-", "=", *LINKS]), references(EXPRESSIONS), EXPRESSIONS)
    | st.tuples(st.just("~"), references(EXPRESSIONS), LAWS, st.none() | LIMITS),
    lambda inner: st.tuples(st.just("for"), NAMES, EXPRESSIONS, st.lists(inner, max_size=3)),
    max_leaves=3,
)


class Printer:
    """Gives tokens, with the parentheses that precedence calls for and a few more."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def listed(self, parts):
        return [token for part in parts for token in [",", *(self(part) if part else [])]][1:]

    def __call__(self, tree, least=0):
        binding, tokens = self._bare(tree)
        return ["(", *tokens, ")"] if binding < least or self.random.random() < 0.1 else tokens

    def _bare(self, tree):
        if isinstance(tree, str):
            return 10, [tree]
        head, *parts = tree
        if head == "[":
            return 10, [parts[0], *(["[", *self.listed(parts[1:]), "]"] if parts[1:] else [])]
        if head == "-":
            return 8, ["-", *self(parts[0], 8)]
        if head == "+":
            tokens = self(parts[0], 5)
            for term in parts[1:]:
                subtracts = term[0] == "-" and self.random.random() < 0.7
                tokens += ["-", *self(term[1], 5)] if subtracts else ["+", *self(term, 5)]
            return 4, tokens
        if head in BINARY:
            own, left, right = BINARY[head]
            return own, [*self(parts[0], left), head, *self(parts[1], right)]
        return 10, [head, "(", *self.listed(parts), ")"]

    def block(self, statements):
        ends = [[";"] * self.random.randrange(2) for _ in statements]
        lines = [self.statement(*s) + end for s, end in zip(statements, ends, strict=True)]
        return ["{", *[token for line in lines for token in line], "}"]

    def statement(self, kind, left, right, last=None):
        if kind == "for":
            return ["for", "(", left, "in", *self(right), ")", *self.block(last)]
        target = self._bare(left)[1]
        if kind == "~":
            return [*target, "~", *self._bare(right)[1], *(self._bare(last)[1] if last else [])]
        if kind in LINKS:
            return [kind, "(", *target, ")", "<-", *self(right)]
        return [*target, kind, *self(right)]

    def text(self, tokens):
        text = ""
        for token in tokens:
            would_fuse = re.fullmatch(r"[\w.]{2}|<-", text[-1:] + token[0])
            spaced = would_fuse or self.random.random() < 0.4
            text += self.random.choice(SPACES) * bool(spaced) + token
        return text


def flattened(statements, loops=()):
    for kind, left, right, *last in statements:
        if kind == "for":
            yield from flattened(last[0], (*loops, (left, right)))
        else:
            value = (LINKS[kind], right) if kind in LINKS else right
            yield loops, left, kind == "~", value, last[0] if last else None


def tree_of(x):
    if x is None or isinstance(x, Number):
        return x and x.name
    return (*["["] * isinstance(x, Reference), x.name, *map(tree_of, x.parts))


@given(st.lists(STATEMENTS, max_size=3), st.lists(STATEMENTS, max_size=1), st.integers(0, 999))
def test_a_printed_program_parses_back(model, data, seed):
    printer = Printer(seed)
    tokens = ["data", *printer.block(data)] * bool(data) + ["model", *printer.block(model)]
    program = parse(Source("text", printer.text(tokens)))
    for written, read in ((model, program.model), (data, program.data)):
        assert list(flattened(written)) == [
            (
                tuple((loop.counter, tree_of(loop.over)) for loop in s.loops),
                *(tree_of(s.target), s.is_random, tree_of(s.value), tree_of(s.bounds)),
            )
            for s in read
        ]


# Each array has 3 rows and 7 columns. An expression is its text, and a function of (read, i, j).
ROWS, COLUMNS = 3, 7
DATA = {"g": [2, 3, 1, 1, 3, 2, 2], "n": [2, 7, 4], "x": np.sin(np.arange(21.0)).reshape(3, 7)}
POINT = {"b": np.cos(np.arange(21.0)).reshape(3, 7), "z": np.array([3, 1, 2, 2, 3, 3, 1])}
UNKNOWNS = "for (j in 1:7) { z[j] ~ dcat(c(1, 1, 1)); for (i in 1:3) { b[i,j] ~ dflat() } }"
ROW_INDICES = {
    "i": lambda i, j: i,
    "2": lambda i, j: 2,
    "4 - i": lambda i, j: 4 - i,
    "g[j]": lambda i, j: DATA["g"][j - 1],
    "z[j]": lambda i, j: POINT["z"][j - 1],
    "g[z[i]]": lambda i, j: DATA["g"][POINT["z"][i - 1] - 1],
}
COLUMN_INDICES = {
    "j": lambda i, j: [j],
    "n[i]": lambda i, j: [DATA["n"][i - 1]],
    "z[i] + i": lambda i, j: [POINT["z"][i - 1] + i],
    "": lambda i, j: range(1, 8),
    "1:j": lambda i, j: range(1, j + 1),
    "2:n[i]": lambda i, j: range(2, DATA["n"][i - 1] + 1),
    "c(j, 1)": lambda i, j: [j, 1],
}
EARLIER_COLUMNS = {
    "j - 1": lambda i, j: [j - 1],
    "max(j - 2, 1)": lambda i, j: [max(j - 2, 1)],
    "1": lambda i, j: [1],
    "1:(j - 1)": lambda i, j: range(1, j),
}
REDUCTIONS = {"sum": sum, "prod": math.prod, "max": max, "min": min, "mean": statistics.fmean}
# None of them lets values grow far, or turns rounding into a jump.
FORMS = {
    "(({} + {}) / 2)": lambda a, b: (a + b) / 2,
    "({} - {} * 0.5)": lambda a, b: a - b * 0.5,
    "tanh({} * {})": lambda a, b: math.tanh(a * b),
    "(-{}^2 / (1 + {}^2))": lambda a, b: -(a**2) / (1 + b**2),
    "ifelse({} > 0.123, {}, 0.5)": lambda a, b: b if a > 0.123 else 0.5,
    "(step({} - 0.123) * {})": lambda a, b: b * (a >= 0.123),
    "inprod(c({}, 1), c(0.5, {}))": lambda a, b: a * 0.5 + b,
    "ilogit(sum({}, {}))": lambda a, b: 0.5 + 0.5 * math.tanh((a + b) / 2),
}


@st.composite
def formulas(draw, complete, growing, depth=2):
    """It reads any cell of the `complete` arrays, and earlier columns of the `growing` ones."""
    if depth and draw(st.integers(0, 2)):
        form = draw(st.sampled_from(list(FORMS)))
        (a, f), (b, g) = (draw(formulas(complete, growing, depth - 1)) for _ in range(2))
        return form.format(a, b), lambda *at: FORMS[form](f(*at), g(*at))
    name = draw(st.sampled_from([*growing, *growing, *complete, None]))
    if name is None:
        return "(i / j)", lambda read, i, j: i / j
    choices = EARLIER_COLUMNS if name in growing else COLUMN_INDICES
    row, column, reduction = (
        draw(st.sampled_from(list(x))) for x in (ROW_INDICES, choices, REDUCTIONS)
    )

    def value(read, i, j):
        at = ROW_INDICES[row](i, j)
        return math.tanh(REDUCTIONS[reduction]([read(name, at, k) for k in choices[column](i, j)]))

    return f"tanh({reduction}({name}[{row}, {column}]))", value


@st.composite
def programs(draw):
    """Its statements in any order, and the function that gives each cell that they define."""
    lines, definitions, complete = [UNKNOWNS], {}, ["x", "b"]
    for names in draw(st.sampled_from([["u"], ["uv"], ["u", "v"], ["uv", "w"]])):
        for name in names:
            splits = draw(st.sampled_from([["1", "7"], ["1", "3", "7"], ["1", "n[i]", "7"]]))
            for before, last in zip(["0", *splits], splits, strict=False):
                text, value = draw(formulas(complete, list(names) * (before != "0")))
                loops = f"for (i in 1:3) {{ for (j in ({before} + 1):{last}) {{"
                lines.append(f"{loops} {name}[i,j] <- {text} }} }}")
                for i, n in enumerate(DATA["n"], 1):
                    low, high = (n if x == "n[i]" else int(x) for x in (before, last))
                    definitions |= {(name, i, j): value for j in range(low + 1, high + 1)}
        complete += names
    return "\n".join(draw(st.permutations(lines))), definitions


@given(programs())
def test_arrays_are_what_a_plain_interpreter_gives(program):
    text, definitions = program

    @cache
    def read(name, i, j):
        known = (DATA | POINT).get(name)
        return definitions[name, i, j](read, i, j) if known is None else known[i - 1, j - 1]

    model = pm.from_bugs(f"model {{ {text}; y ~ dexp(1) }}", DATA | {"y": 1})
    for name in {name for name, _, _ in definitions}:
        found = model[name].eval({model[key]: x for key, x in POINT.items()})
        expected = [[read(name, i + 1, j + 1) for j in range(COLUMNS)] for i in range(ROWS)]
        np.testing.assert_allclose(found, expected, atol=1e-9)


SOUND = [
    """var m[3]; data { k <- length(y) } model { for (i in 1:k) { y[i] ~ dnorm(m[i], s) T(-9, )
    m[i] <- a[g[i]] + inprod(R[1, ], a[1:2]) } for (j in 1:2) { a[j] ~ dt(0, 1, 4) } s ~ dexp(1) }""",
    """model { p[1:2] ~ ddirch(R[1, ]) z[1] ~ dcat(p) for (i in 2:3) { z[i] ~ dcat(R[z[i - 1], ])
    g[i] ~ dbin(p[z[i]], 3) } W ~ dwish(R, 3) v ~ dmnorm(p, W) u <- t(v) %*% inverse(W) }""",
    """model { for (i in 1:3) { y[i] ~ dweib(2, r) g[i] ~ dinterval(y[i], c(0, 1)) } r ~ dgamma(1, 1)
    a ~ dpois(r) I(1, 9) b ~ dpois(2) n ~ dsum(a, b) h[1] <- r
    for (i in 2:9) { log(h[i]) <- max(h[i - 1], 0) / rep(2, 1) } }""",
]
SOUND_DATA = {"y": [0.5, np.nan, 2.0], "g": [1, 2, 2], "R": [[2, 1], [1, 3]], "n": 5}
TOKEN = re.compile(r"[\w.]+|<-|%\*%|\S")
STRAYS = """0 -1 2.5 1e400 1e9 y g R n i a ( ) [ ] , : ~ <- - ^ 1:2 2:1 y[] R[,] y[2] c(1,2) T(,) C(0,1)
    sum sd dim length rank rep t mexp logdet ranked interp.lin qnorm ppois logdensity.dirch é " $
    dflat dcat dmulti dsum dround dinterval dmnorm ddirch dwish dsample drw1 dhyper dmstate"""


@settings(max_examples=5 * settings.default.max_examples)
@given(st.sampled_from(SOUND), st.integers(0, 2**32))
def test_a_damaged_program_is_read_or_refused_at_a_place(text, seed):
    rng, tokens = np.random.default_rng(seed), TOKEN.findall(text)
    for at in rng.integers(len(tokens) - 2, size=rng.integers(1, 3)):
        # Most changes that aren't of one word for another are mere errors of syntax.
        words = [i for i, token in enumerate(tokens) if token[:1].isalnum()]
        at = rng.choice(words) if rng.random() < 0.8 else at
        tokens[at] = rng.choice([*STRAYS.split(), *[tokens[i] for i in words], ""])
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pm.from_bugs("\n".join(tokens), SOUND_DATA, random_seed=1).freeze()
    except ValueError as error:
        assert re.match(r"the model, line \d+, column \d+: ", str(error)), " ".join(tokens)


def test_the_programs_to_damage_are_sound():
    assert all(pm.from_bugs(text, SOUND_DATA).unknowns for text in SOUND)
