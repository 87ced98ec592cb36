"""How each line looks. A pruner has the same colour in every plot."""

import colorsys
import zlib
from collections import Counter
from typing import Any

from matplotlib.colors import to_rgb

from glt.reports.groups import Panel, Series

Style = dict[str, Any]
INK = "#333333"
# Okabe and Ito's colours, and then Tol's. Markers and dashes say the same without them.
OF_PRUNERS = {
    "guided": "#0072B2",
    "ugs": "#D55E00",
    "teddy": "#009E73",
    "proxy": "#CC79A7",
    "dspar": "#E69F00",
    "degree": "#56B4E9",
    "eldan": "#332288",
    "fastglt": "#882255",
    "ace": "#999933",
    "adaglt": "#000000",
    "early-bird": "#44AA99",
    "magnitude": "#EE3377",
    "random": "#888888",
    "resistance": "#8C510A",
    "jaccard": "#AA4499",
    "snip": "#117733",
    "neighbours": "#CC6677",
    "grasp": "#DDAA33",
    "synflow": "#6699CC",
    "local": "#004488",
}
COLOURS = list(OF_PRUNERS.values())
MARKERS = "os^DvP<X>"
DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1)))


def style_of(number: int) -> Style:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number % len(DASHES)],
    }


def styles_for(panels: list[Panel]) -> dict[str, Style]:
    """By the lines' full names. A pruner's further lines get other shades, markers and dashes."""
    lines = {line.full_name: line for panel in panels for line in panel.series if line.label}
    styles, seen = {}, Counter[str]()
    for name, line in lines.items():
        pruner = _pruner_of(line)
        usual = (
            list(OF_PRUNERS).index(pruner) if pruner in OF_PRUNERS else zlib.crc32(pruner.encode())
        )
        hue = colorsys.hls_to_rgb(usual % 360 / 360, 0.38, 0.75)
        colour = _shade(OF_PRUNERS.get(pruner, hue), seen[pruner])
        styles[name] = style_of(usual + seen[pruner]) | {"color": colour}
        seen[pruner] += 1
    return styles


def _shade(colour: Any, number: int) -> Any:
    hue, _, saturation = colorsys.rgb_to_hls(*to_rgb(colour))
    if not (lightness := (0, 0.62, 0.18, 0.76, 0.48)[number % 5]):
        return colour
    return colorsys.hls_to_rgb(hue, lightness, saturation)


def _pruner_of(line: Series) -> str:
    config = line.runs[0].stored_config
    return config.get("weight_pruner", "none") if config["pruner"] == "none" else config["pruner"]
