"""Joining a page's modules into one script."""

import pytest

from openset.web import scripts


@pytest.fixture
def joined(tmp_path, monkeypatch):
    """Writes modules, given by their paths, and joins them from own/main.js."""
    monkeypatch.setattr(scripts, "files", lambda package: tmp_path)

    def join(modules):
        for path, source in modules.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(source, "utf-8")
        return scripts.join_modules("own/main.js")

    return join


def test_joined_modules_run_once_each_and_keep_their_own_names(joined, page):
    main = """
import { Box, later } from "./box.js";
import {
  log,
  twice as doubled,
} from "../shared/log.js";
const name = "main";
log.push(name, doubled(new Box().size));
window.outcome = later(log);
"""
    box = """
import { log } from "../shared/log.js";
const name = "böx";
log.push(name);
export class Box { size = 21; }
export async function later(value) { return value; }
"""
    log = "export const log = [];\nexport function twice(n) { return 2 * n; } // the last line"
    script = joined({"own/main.js": main, "own/box.js": box, "shared/log.js": log})
    page.add_script_tag(content=script)
    assert page.evaluate("outcome") == ["böx", "main", 42]
    assert page.evaluate("[typeof log, typeof twice, typeof modules]") == ["undefined"] * 3


def test_a_circle_is_refused_by_name(joined):
    modules = {
        "own/main.js": 'import { b } from "./b.js";\nexport const a = 1;',
        "own/b.js": 'import { a } from "./main.js";\nexport const b = 2;',
    }
    with pytest.raises(ValueError, match=r"own/main\.js > own/b\.js > own/main\.js"):
        joined(modules)


@pytest.mark.parametrize(
    "statement",
    [
        'import other from "./other.js";',
        'import * as other from "./other.js";',
        'import "./other.js";',
        'import { one } from "a-package";',
        'export { one } from "./other.js";',
        "export default 1;",
        "export let changing = 1;",
        "export const { one } = {};",
    ],
)
def test_another_form_is_refused(statement, joined):
    with pytest.raises(ValueError, match="cannot be joined") as refusal:
        joined({"own/main.js": statement, "own/other.js": "export const one = 1;"})
    assert statement in str(refusal.value)
