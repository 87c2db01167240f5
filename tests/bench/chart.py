# SPDX-License-Identifier: MIT
"""The README's chart: the speed of `podman run -p` as a share of native, as an SVG."""

ROWS = {
    "podman-stream": "One TCP stream",
    "podman-get": "Redis",
    "podman-keep-alive": "nginx, keep-alive",
    "podman-pgbench": "pgbench, on loopback",
    "podman-close": "nginx, no keep-alive",
}
# Each has a title and a colour.
CONTENDERS = {
    "b4ns-pasta": ("pasta with b4ns", "#0b6fb8"),
    "podman-pasta": ("pasta", "#999999"),
    "b4ns-bridge": ("bridge with b4ns", "#009e73"),
    "podman-bridge": ("bridge", "#cccccc"),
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


def share_and_label(results, load, contender):
    """A contender that stalled or failed in every round gets that word, and no bar."""
    cell = results.loads[load]["contenders"].get(contender)
    if cell and not cell["summary"]:
        return 0, cell["problems"][0]["kind"]
    share = results.speed(load, contender)
    return share, f"{share:.2f}"


def draw(results):
    height = TOP + len(ROWS) * (len(CONTENDERS) * BAR + GAP)
    line = f"M{LEFT + NATIVE} {TOP - 4}V{height - GAP}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        "<title>The speed of podman run -p as a share of native; longer is faster</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<path d="{line}" stroke="black" stroke-dasharray="3"/>',
        text(LEFT + NATIVE, TOP - 9, "native speed", "middle"),
    ]
    for place, (title, colour) in enumerate(CONTENDERS.values()):
        x = LEFT + place * 130
        parts += [bar(x, 10, BAR - 2, colour), text(x + 16, 20, title)]
    y = TOP
    for name, title in ROWS.items():
        parts.append(text(LEFT - 8, y + len(CONTENDERS) * BAR // 2 + 3, title, "end"))
        for contender, (_, colour) in CONTENDERS.items():
            share, label = share_and_label(results, name, contender)
            label_at = max(share, 1) if share > 0.9 else share  # clear of the line
            parts += [
                bar(LEFT, y, share * NATIVE, colour),
                text(LEFT + label_at * NATIVE + 4, y + BAR - 3, label),
            ]
            y += BAR
        y += GAP
    return "\n".join([*parts, "</svg>\n"])
