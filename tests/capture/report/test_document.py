from tryll_capture.report.document import render


def test_every_value_is_escaped_and_the_page_may_run_nothing(tmp_path):
    template = tmp_path / "page.html"
    blocks = "{% block title %}{{ said }}{% endblock %}"
    blocks += '{% block body %}<p title="{{ said }}">{{ 1500 | duration }}</p>{% endblock %}'
    template.write_text('{% extends "base.html" %}' + blocks, "utf-8")
    page = b"".join(render(template, said='"><script>{{ 1 }}')).decode()
    assert page.count("&#34;&gt;&lt;script&gt;{{ 1 }}") == 3
    assert "<script" not in page
    assert "script-src &#39;none&#39;" in page
    assert ">1.5 s<" in page
