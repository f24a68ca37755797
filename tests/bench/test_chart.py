from xml.etree import ElementTree

from bench.chart import render_chart


def test_bar_widths_are_proportional_and_labels_are_escaped():
    svg = ElementTree.fromstring(render_chart({"<first>": {"a & b": 1, "c": 4}}))
    _background, short_bar, long_bar = svg.findall("{*}rect")
    assert float(long_bar.get("width")) == 4 * float(short_bar.get("width"))
    assert {"<first>", "a & b"} <= {element.text for element in svg.findall("{*}text")}
