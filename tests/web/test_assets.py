"""The pages' templates and translations."""

import re

import pytest

from fera_live.web.assets import PAGE_NAMES, STATIC_DIRECTORY, TEMPLATE_DIRECTORY, load_translations, render_page


def list_placeholders(translations):
    return {
        key: list_placeholders(text) if isinstance(text, dict) else set(re.findall(r"{\w+}", text))
        for key, text in translations.items()
    }


def test_translations_french_has_same_keys_and_placeholders():
    assert list_placeholders(load_translations("fr")) == list_placeholders(load_translations("en"))


def test_page_names_match_templates():
    assert {path.stem for path in TEMPLATE_DIRECTORY.iterdir()} == {"head", *PAGE_NAMES}


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_render_page_includes_shared_head_and_existing_assets(page_name):
    html = render_page(page_name)
    asset_paths = re.findall(r'"((?:styles|views)/[^"]+)"', html)
    assert html.count('<meta charset="utf-8" />') == 1
    assert asset_paths[0] == "styles/base.css"
    assert [path for path in asset_paths if not (STATIC_DIRECTORY / path).is_file()] == []
