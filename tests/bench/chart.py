# SPDX-License-Identifier: MIT
"""The README's chart: speed as a share of native, as an SVG."""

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

# In pixels.
WIDTH = 680
LEFT, TOP = 150, 48  # where the first bar starts
NATIVE = 440  # the length of a bar at native speed
BAR, GAP = 13, 12  # the height of a bar, and the space between loads


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>'


def bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(results):
    """Leaves out a peer that lacks any of the figures."""
    colours = {
        contender: colour
        for contender, colour in COLOURS.items()
        if contender == "b4ns-run" or all(results.has(load, contender) for load in ROWS)
    }
    height = TOP + len(ROWS) * (len(colours) * BAR + GAP)
    line = f"M{LEFT + NATIVE} {TOP - 4}V{height - GAP}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        "<title>Speed as a share of native; longer is faster</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<path d="{line}" stroke="black" stroke-dasharray="3"/>',
        text(LEFT + NATIVE, TOP - 9, "native speed", "middle"),
    ]
    for place, (contender, colour) in enumerate(colours.items()):
        x = LEFT + place * 115
        parts += [bar(x, 10, BAR - 2, colour), text(x + 16, 20, contender)]
    y = TOP
    for name, title in ROWS.items():
        parts.append(text(LEFT - 8, y + len(colours) * BAR // 2 + 3, title, "end"))
        for contender, colour in colours.items():
            share = results.speed(name, contender)
            label_at = max(share, 1) if share > 0.9 else share  # clear of the line
            parts += [
                bar(LEFT, y, share * NATIVE, colour),
                text(LEFT + label_at * NATIVE + 4, y + BAR - 3, f"{share:.2f}"),
            ]
            y += BAR
        y += GAP
    return "\n".join([*parts, "</svg>\n"])
