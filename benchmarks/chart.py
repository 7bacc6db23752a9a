"""The comparison as a bar chart."""

from statistics import median

LEFT, WIDTH, ROW = 220, 400, 34


def bars(rates):
    scale = WIDTH / max(max(each) for each in rates.values())
    height = ROW * len(rates) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" width="700"'
        ' font-family="sans-serif" font-size="14" fill="#222">',
        f'<rect width="700" height="{height}" fill="#fff"/>',
        f'<text x="{LEFT}" y="22">Records a second: the median, and the range of the turns</text>',
    ]
    for number, (name, each) in enumerate(rates.items()):
        y, low, high = 40 + ROW * number, LEFT + min(each) * scale, LEFT + max(each) * scale
        colour = "#2563eb" if name.startswith("Fanfold") else "#b6bcc6"
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 17}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{median(each) * scale:.0f}" height="24"'
            f' fill="{colour}"/>',
            f'<path d="M{low:.0f} {y + 12}H{high:.0f}" stroke="#222" stroke-width="2"/>',
            f'<text x="{high + 8:.0f}" y="{y + 17}">{median(each):,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
