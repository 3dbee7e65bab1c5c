"""Measures what a page has drawn on a canvas."""

COUNT_GREEN_PIXELS = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width || 1, 0.7 * canvas.height || 1);
    return data.filter((_, i) => i % 4 == 0 && data[i + 1] > Math.max(data[i], data[i + 2]) + 60).length;
}"""


def count_green_pixels(page, selector):
    """Count in the top 70% of the canvas, which excludes the lamps of a broadcast overlay."""
    return page.locator(selector).evaluate(COUNT_GREEN_PIXELS)
