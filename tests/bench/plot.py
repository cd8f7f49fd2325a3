"""The burst's results as SVG."""

LEFT, WIDTH, ROW = 230, 380, 22


def draw(results, total):
    """results maps a name to (jobs finished, seconds)."""
    longest = max(seconds for _, seconds in results.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 170}" height="{ROW * (len(results) + 2)}"'
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="16" font-weight="bold">Time for the burst; grey lost jobs</text>',
    ]
    for number, (name, (finished, seconds)) in enumerate(results.items(), 1):
        y, width = number * ROW + 6, seconds / longest * WIDTH
        colour = "#bbb" if finished < total else "#0072b2" if "memgov" in name else "#56b4e9"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="{ROW - 6}" fill="{colour}"/>',
            f'<text x="{LEFT + width + 6:.0f}" y="{y + 12}">{seconds:.0f} s, {finished:.0f} of {total} finished</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
