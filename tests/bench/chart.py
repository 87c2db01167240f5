# SPDX-License-Identifier: MIT
"""The README's chart: speed as a share of native, as an SVG."""

from . import report

ROWS = {
    "stream": "One TCP stream",
    "round-trip": "Round trip",
    "connect": "Connect, read, close",
    "keep-alive-server": "nginx, published",
    "file": "Open and close a file",
}
COLOURS = {
    "b4ns-run": "#0b6fb8",
    "bypass4netns": "#e69f00",
    "pasta": "#009e73",
    "slirp4netns": "#999999",
}
LEFT, TOP, NATIVE, BAR, GAP, WIDTH = 150, 48, 440, 13, 12, 680


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>'


def bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>'


def speed(loads, name, contender):
    try:
        ratio = loads[name]["contenders"][contender]["ratios"]["native"]["median"]
    except (KeyError, TypeError):
        raise ValueError(f"the results lack {name} under {contender} and native") from None
    return 1 / ratio if loads[name]["unit"] == "µs" else ratio


def draw(reports):
    loads, _ = report.latest(reports)
    height = TOP + len(ROWS) * (len(COLOURS) * BAR + GAP)
    line = f"M{LEFT + NATIVE} {TOP - 4}V{height - GAP}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        "<title>Speed as a share of native; longer is faster</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<path d="{line}" stroke="black" stroke-dasharray="3"/>',
        text(LEFT + NATIVE, TOP - 9, "native speed", "middle"),
    ]
    for place, (contender, colour) in enumerate(COLOURS.items()):
        x = LEFT + place * 115
        parts += [bar(x, 10, BAR - 2, colour), text(x + 16, 20, contender)]
    y = TOP
    for name, title in ROWS.items():
        parts.append(text(LEFT - 8, y + 2 * BAR + 3, title, "end"))
        for contender, colour in COLOURS.items():
            share = speed(loads, name, contender)
            label_at = max(share, 1) if share > 0.9 else share  # clear of the line
            parts += [
                bar(LEFT, y, share * NATIVE, colour),
                text(LEFT + label_at * NATIVE + 4, y + BAR - 3, f"{share:.2f}"),
            ]
            y += BAR
        y += GAP
    return "\n".join([*parts, "</svg>\n"])
