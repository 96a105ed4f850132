"""Redraws the manual's pictures: python docs/redraw.py [NAME ...]

images/NAME.png is the first figure that the example NAME.py shows, and NAME_2.png is its second.
With no names, every picture in images/ is redrawn.
"""

import contextlib
import re
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

IMAGES = Path(__file__).resolve().parent / "images"
EXAMPLES = {path.stem: path for path in IMAGES.parent.parent.glob("examples/**/*.py")}
WIDEST = 900  # pixels


def redraw(name):
    stem, number = re.fullmatch(r"(.*?)(?:_(\d))?", name).groups("1")
    example = EXAMPLES[stem]
    sys.argv, sys.path[0] = [str(example)], str(example.parent)
    plt.close("all")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runpy.run_path(str(example), run_name="__main__")
    figure, path = plt.figure(plt.get_fignums()[int(number) - 1]), IMAGES / f"{name}.png"
    figure.savefig(path, dpi=min(80, WIDEST / figure.get_figwidth()))
    # A palette makes the file several times smaller.
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    for name in sys.argv[1:] or sorted(path.stem for path in IMAGES.glob("*.png")):
        redraw(name)
