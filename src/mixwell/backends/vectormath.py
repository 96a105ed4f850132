"""Elementary and special functions as inline vector code.

A function that has an operation's name is that operation's code. Each is right at zero, infinity,
NaN and subnormals. The polynomials are Chebyshev fits, made with mpmath's `chebyfit` at 60 digits,
of the function and on the interval named above them.
"""

import math
from collections.abc import Callable, Sequence
from math import inf, nan

from mixwell.backends.ir import DOUBLE, INT, Value

_Code = Callable[..., Value]

# fmt: off
# (expm1(r) - r) / r², |r| ≤ log(2) / 2
_EXP = (
    0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326136, 0.0013888888888883748,
    0.00019841269874820627, 2.4801587325547743e-05, 2.7557255400206422e-06, 2.75572736431103e-07,
    2.5105217004720745e-08, 2.0914686968086876e-09,
)
# (2 atanh(s) / s - 2) / s² in s², s ≤ 3 - 2√2
_ATANH_NARROW = (
    0.666666666666667, 0.39999999999899444, 0.2857142862600327, 0.22222211130259878,
    0.18182889455674947, 0.15331710618210773, 0.14616585424888623,
)
# The same for s ≤ 1/3
_ATANH_WIDE = (
    0.6666666666666666, 0.40000000000014585, 0.2857142856710876, 0.22222222717427864,
    0.18181789436132859, 0.15385570064958623, 0.13314144209654935, 0.12001072809590713,
    0.08800738486144674, 0.1616404561194353,
)
# lgamma(2 + t) / t, |t| ≤ 1/2
_LGAMMA = (
    0.42278433509846713, 0.32246703342411326, -0.0673523010531981, 0.02058080842778038,
    -0.0073855510286719986, 0.002890510331034267, -0.0011927539118428156, 0.0005096695154115458,
    -0.00022315475400520507, 9.945767355819498e-05, -4.49263133791557e-05, 2.0505590755833454e-05,
    -9.438715099211532e-06, 4.38470440459836e-06, -2.0439048107029907e-06, 9.200527894968101e-07,
    -4.3252393445604814e-07, 2.78740805211359e-07, -1.3219945666117874e-07,
)
# x times the error of Stirling's formula, in 1 / x², x ≥ 7.5
_STIRLING = (
    0.08333333333333326, -0.002777777777459096, 0.0007936505833662055, -0.0005951870494789159,
    0.0008360907821978846, -0.0016209110012943666,
)
# x digamma(x) / (x - root) in x - 3/2, 1 ≤ x ≤ 2
_DIGAMMA = (
    1.4265838140477494, 0.315614744109642, -0.06281369492028008, 0.017935099659936202,
    -0.005921836374555441, 0.002105524543932196, -0.0007808823636548008, 0.0002971387135965835,
    -0.00011492419795785276, 4.4924967963555466e-05, -1.7687223169837115e-05, 7.00085274570018e-06,
    -2.778815077217573e-06, 1.0900440594791301e-06, -4.343344704424389e-07, 2.086174950945902e-07,
    -8.330017764155427e-08,
)
# x² (log(x) - 1 / 2x - digamma(x)) in 1 / x², x ≥ 8
_DIGAMMA_TAIL = (
    0.08333333333333287, -0.008333333331168558, 0.003968252342841619, -0.004166217650696842,
    0.007519088230747095, -0.017711160415846534,
)
# (1 + 2x) erfcx(x) in (x - 4) / (x + 4), x ≥ 0
_ERFCX = (
    1.2329951186255526, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862,
    -0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432,
    -0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -0.00019925700412184815,
    0.0001506231178516207, -2.439811794207995e-05, -1.1225140354449658e-05, 5.707239573693257e-06,
    2.980596055322769e-07, -8.218020654813044e-07, 7.111912428010423e-08, 1.0683442926744586e-07,
    -1.6357383982124768e-08, -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10,
)
# erf(x) / x in x², |x| ≤ 1
_ERF = (
    1.1283791670955126, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
    0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
    1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10,
)
# (sin(r) / r - 1) / r² in r², |r| ≤ π/4
_SIN = (
    -0.16666666666666666, 0.008333333333330948, -0.00019841269836756774, 2.7557316101617874e-06,
    -2.505113165023518e-08, 1.5918115263265974e-10,
)
# (cos(r) - 1) / r², likewise
_COS = (
    -0.5, 0.04166666666666664, -0.001388888888888077, 2.4801587293690305e-05,
    -2.755731556524682e-07, 2.0875886564482672e-09, -1.1367988423294987e-11,
)
# (arctan(t) / t - 1) / t² in t², |t| ≤ 1
_ARCTAN = (
    -0.3333333333333333, 0.1999999999999753, -0.14285714285384132, 0.11111111093490827,
    -0.09090908590891934, 0.07692298971033217, -0.06666564699289104, 0.05881506877793656,
    -0.052579733342841106, 0.04737749579527779, -0.04260356632601652, 0.03749486812535247,
    -0.031277189066996385, 0.023696731580048622, -0.015535152475414177, 0.008368931178450162,
    -0.0034958859739163094, 0.0010496035084968515, -0.00019996189377901382, 1.806195461861215e-05,
)
# fmt: on

# Constants in parts. Those that lead log(2) and π/2 are short, so that their multiples are exact.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
_DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)
# Adding this rounds a number to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2**52
_BITS_OF_ONE = 1023 << 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


def _bits(x: Value) -> Value:
    return x.cast("bitcast", INT)


def _from_bits(bits: Value) -> Value:
    return bits.cast("bitcast", DOUBLE)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule on the even and odd terms side by side, which halves the wait."""
    fma, square = x.builder.fma, x * x

    def horner(terms: Sequence[float]) -> Value:
        result = fma(square, terms[-1], terms[-2])
        for term in reversed(terms[:-2]):
            result = fma(result, square, term)
        return result

    return fma(horner(coefficients[1::2]), x, horner(coefficients[::2]))


def at_least(x: Value, limit: float | Value) -> Value:
    """NaN in `x` passes through."""
    return (x < limit).select(limit, x)


def at_most(x: Value, limit: float | Value) -> Value:
    return (x > limit).select(limit, x)


def by_lane(callee: str | Value, *args: Value) -> Value:
    """A scalar function of the C library or of SciPy, applied to each lane."""
    builder, width = args[0].builder, max(arg.width for arg in args)
    return builder.vector([builder.call(callee, *[a.lane(i) for a in args]) for i in range(width)])


def _like_c(name: str, within: float | None = None) -> Callable[[_Code], _Code]:
    """Leaves single numbers to the C library, and lanes whose magnitude is not `within` a limit."""

    def decorate(inline: _Code) -> _Code:
        def code(*args: Value) -> Value:
            if max(arg.width for arg in args) == 1:
                return by_lane(name, *args)
            builder = args[0].builder
            result = inline(*builder.matched(*args))
            if within is None:
                return result
            return builder.patched(result, abs(args[0]) > within, lambda: by_lane(name, *args))

        return code

    return decorate


def _signed(magnitude: Value, sign: Value) -> Value:
    return sign.builder.intrinsic("copysign", magnitude, sign)


def _sqrt(x: Value) -> Value:
    return x.builder.intrinsic("sqrt", x)


def _reduce_exponential(x: Value) -> tuple[Value, Value]:
    """expm1(r), and bits that end in k, for x = k log(2) + r."""
    fma = x.builder.fma
    rounded = fma(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LOG_2[1], fma(k, -_LOG_2[0], x))
    return fma(_polynomial(r, _EXP), r * r, r), _bits(rounded)


def _power_of_two(k: Value, extra: int = 0) -> Value:
    return _from_bits((k << 52) + (_BITS_OF_ONE + (extra << 52)))


@_like_c("exp")
def exp(x: Value) -> Value:
    small, k = _reduce_exponential(at_most(at_least(x, -746.0), 710.0))
    # Two factors reach the subnormals and infinity, where one would have no valid exponent.
    first, second = _power_of_two(k >> 1), _power_of_two(k - (k >> 1))
    return x.builder.fma(small, first, first) * second


def _exp_of_minus_magnitude(x: Value) -> Value:
    if x.width == 1:
        return by_lane("exp", -abs(x))
    small, k = _reduce_exponential(at_least(_from_bits(_bits(x) | -(1 << 63)), -746.0))
    scale = _power_of_two(k, 60)
    return x.builder.fma(small, scale, scale) * 2.0**-60


@_like_c("expm1")
def expm1(x: Value) -> Value:
    small, k = _reduce_exponential(at_most(at_least(x, -40.0), 710.0))
    half = _power_of_two(k, -1)
    return (abs(x) < 2.0**-54).select(x, 2.0 * x.builder.fma(small, half, half - 0.5))


def _log1p_by_atanh(f: Value, coefficients: Sequence[float]) -> Value:
    """log(1 + f) = 2 atanh(s) for s = f / (2 + f), arranged so that f itself enters exactly."""
    fma, s = f.builder.fma, f / (f + 2.0)
    square = s * s
    return fma(s, fma(square, _polynomial(square, coefficients), -f), f)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """m in [√½, √2) and k such that a normal, positive x is m 2^k."""
    shifted = _bits(x) + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    k = _from_bits((shifted >> 52) | ((1023 + 52) << 52)) - (2.0**52 + 1023)
    return _from_bits((shifted & ((1 << 52) - 1)) + _BITS_OF_ROOT_HALF), k


@_like_c("log")
def log(x: Value) -> Value:
    fma, subnormal = x.builder.fma, x < 2.0**-1022
    mantissa, k = split_exponent(subnormal.select(x * 2.0**54, x))
    k = subnormal.select(k - 54.0, k)
    result = fma(k, _LOG_2[0], fma(k, _LOG_2[1], _log1p_by_atanh(mantissa - 1.0, _ATANH_NARROW)))
    return (x > 0.0).select((x < inf).select(result, x), x.equals(0.0).select(-inf, nan))


@_like_c("log1p")
def log1p(x: Value) -> Value:
    total = x + 1.0
    lost = (x - (total - 1.0)) / total
    return log(total) + (abs(lost) < inf).select(lost, 0.0)


@_like_c("log1p")
def log1p_of_fraction(x: Value) -> Value:
    """log(1 + x) for x in [0, 1]."""
    return _log1p_by_atanh(x, _ATANH_WIDE)


def softplus_parts(x: Value) -> tuple[Value, Value]:
    """a and e for which softplus(x) is a + log(1 + e), with e in [0, 1]."""
    return at_least(x, 0.0), _exp_of_minus_magnitude(x)


def softplus(x: Value) -> Value:
    positive_part, tail = softplus_parts(x)
    return positive_part + log1p_of_fraction(tail)


def sigmoid(x: Value) -> Value:
    tail = _exp_of_minus_magnitude(x)
    return (x < 0.0).select(tail, 1.0) / (tail + 1.0)


def tanh(x: Value) -> Value:
    small = expm1(-2.0 * abs(x))
    return _signed(small / (small + 2.0), x)


@_like_c("pow")
def power(base: Value, exponent: Value) -> Value:
    """Its error grows with the result's logarithm. Whole powers of whole numbers stay exact."""
    builder, result = base.builder, exp(exponent * log(base))
    first, second = (x.equals(builder.intrinsic("rint", x)) for x in (base, exponent))
    rare = (first & second) | result.differs(result)
    return builder.patched(result, rare, lambda: by_lane("pow", base, exponent))


@_like_c("sinh", within=700)
def sinh(x: Value) -> Value:
    small = expm1(abs(x))
    return _signed(0.5 * (small + small / (small + 1.0)), x)


@_like_c("cosh", within=700)
def cosh(x: Value) -> Value:
    large = exp(abs(x))
    return 0.5 * (large + 1.0 / large)


@_like_c("asinh", within=1e150)
def arcsinh(x: Value) -> Value:
    return _signed(log1p(abs(x) + x * x / (_sqrt(x * x + 1.0) + 1.0)), x)


@_like_c("acosh", within=1e150)
def arccosh(x: Value) -> Value:
    return log1p((x - 1.0) + _sqrt(x - 1.0) * _sqrt(x + 1.0))


@_like_c("atanh")
def arctanh(x: Value) -> Value:
    return _signed(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns π/2). Sine and cosine share all but the last choices."""
    fma = x.builder.fma
    rounded, r = fma(x, 2 / math.pi, _ROUNDER), x
    for part in _HALF_PI:
        r = fma(rounded - _ROUNDER, -part, r)
    square, turns = r * r, _bits(rounded) + quarter_turns
    even, odd = fma(_polynomial(square, _SIN), square * r, r), _polynomial(square, _COS)
    result = (turns & 1).equals(0).select(even, fma(odd, square, 1.0))
    return (turns & 2).equals(0).select(result, -result)


@_like_c("sin", within=1e6)
def sin(x: Value) -> Value:
    return _sine(x, 0)


@_like_c("cos", within=1e6)
def cos(x: Value) -> Value:
    return _sine(x, 1)


@_like_c("tan", within=1e6)
def tan(x: Value) -> Value:
    return _sine(x, 0) / _sine(x, 1)


@_like_c("atan2")
def arctan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    t = steep.select(abs(x), abs(y)) / steep.select(abs(y), abs(x))
    # Two zeros or two infinities have no ratio.
    t = abs(x).equals(abs(y)).select(x.equals(0.0).select(0.0, 1.0), t)
    angle = x.builder.fma(_polynomial(t * t, _ARCTAN), t * t * t, t)
    angle = steep.select(math.pi / 2 - angle, angle)
    return _signed((_bits(x) < 0).select(math.pi - angle, angle), y)


def arctan(x: Value) -> Value:
    return arctan2(x, x.builder.literal(1.0))


def arcsin(x: Value) -> Value:
    return arctan2(x, _sqrt((1.0 - x) * (x + 1.0)))


def arccos(x: Value) -> Value:
    return arctan2(_sqrt((1.0 - x) * (x + 1.0)), x)


@_like_c("lgamma")
def gammaln(x: Value) -> Value:
    """By recurrence to 2 + t below 7.5, which keeps the roots exact, and by Stirling above."""
    builder, large = x.builder, x >= 7.5
    nearest = (x + _ROUNDER) - _ROUNDER
    t = x - nearest
    product = (nearest < 2.0).select((nearest < 1.0).select(x * (x + 1.0), x), 1.0)
    for k in range(1, 6):
        product = (nearest >= k + 2.0).select(product * (x - k), product)
    logarithm = log(large.select(x, product))
    near = builder.fma(t, _polynomial(t, _LGAMMA), (nearest < 2.0).select(-logarithm, logarithm))
    inverse = 1.0 / x
    tail = builder.fma(
        inverse, _polynomial(inverse * inverse, _STIRLING), math.log(2 * math.pi) / 2 - 0.5
    )
    result = large.select(builder.fma(x - 0.5, logarithm - 1.0, tail), near)
    return builder.patched(result, x < 0.0, lambda: by_lane("lgamma", x))


def digamma(x: Value) -> Value:
    """By recurrence to [1, 2] below 8, by the asymptotic series above, and by reflection below 0."""
    builder, negative = x.builder, x < 0.0
    z = negative.select(1.0 - x, x)
    reduced, (numerator, denominator) = z, builder.matched(0.0, 1.0, width=x.width)
    for _ in range(6):
        above, lower = reduced > 2.0, reduced - 1.0
        numerator = above.select(builder.fma(numerator, lower, denominator), numerator)
        denominator = above.select(denominator * lower, denominator)
        reduced = above.select(lower, reduced)
    inverse, below = 1.0 / z, z < 1.0
    reduced = below.select(z + 1.0, reduced)
    from_root = (reduced - _DIGAMMA_ROOT[0]) - _DIGAMMA_ROOT[1]
    near = from_root * _polynomial(reduced - 1.5, _DIGAMMA) / reduced
    near = near + below.select(-inverse, numerator / denominator)
    series = builder.fma(inverse, _polynomial(inverse * inverse, _DIGAMMA_TAIL), 0.5)
    result = (z < 8.0).select(near, builder.fma(-inverse, series, log(z)))

    def reflected() -> Value:
        fraction = x - builder.intrinsic("rint", x)
        return fraction.equals(0.0).select(
            nan, result - math.pi / by_lane("tan", math.pi * fraction)
        )

    return builder.patched(result, negative, reflected)


def _erfcx_of_magnitude(x: Value) -> Value:
    size = abs(x)
    bounded = at_most(size, 1e300)
    return 0.5 * _polynomial((bounded - 4.0) / (bounded + 4.0), _ERFCX) / (size + 0.5)


def _exp_of_square(x: Value, sign: float) -> Value:
    """exp(sign x²), with x² in two parts, since its rounding would be magnified 700 times."""
    size = at_most(abs(x), 30.0)
    head = _from_bits(_bits(size) & -(1 << 27))
    rest = sign * (size - head) * (size + head)
    correction = rest * x.builder.fma(rest, x.builder.fma(rest, 1 / 6, 0.5), 1.0)
    return exp(sign * head * head) * (correction + 1.0)


def erfc(x: Value) -> Value:
    tail = _erfcx_of_magnitude(x) * _exp_of_square(x, -1.0)
    return (x < 0.0).select(2.0 - tail, tail)


@_like_c("erf")
def erf(x: Value) -> Value:
    return (abs(x) < 1.0).select(x * _polynomial(x * x, _ERF), _signed(1.0 - erfc(abs(x)), x))


def erfcx(x: Value) -> Value:
    positive = _erfcx_of_magnitude(x)
    return x.builder.patched(positive, x < 0.0, lambda: 2.0 * _exp_of_square(x, 1.0) - positive)


def zeta(s: Value, x: Value) -> Value:
    """Hurwitz's function for x > 0, by the Euler-Maclaurin formula after 12 terms."""
    total = sum([exp(-s * log(x + k)) for k in range(1, 12)], exp(-s * log(x)))
    far = x + 12.0
    series, rising = far / (s - 1.0) + 0.5, s / far
    for j, bernoulli in enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730), start=1):
        series = series + rising * (bernoulli / math.factorial(2 * j))
        rising = rising * (s + (2 * j - 1)) * (s + 2 * j) / (far * far)
    return total + series * exp(-s * log(far))
