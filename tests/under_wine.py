"""The tests that ``make windows`` runs with the light install, in Windows' Python under Wine.

This is a plugin: ``pytest -p under_wine``. Name tests after that to run only those.
"""

from fnmatch import fnmatchcase

import pytest

FILES = [
    "tests/base",
    "tests/cli",
    "tests/model/test_formats.py",
    "tests/model/test_model_file.py",
    "tests/model/test_short_names.py",
    "tests/samples",
    "tests/test_windows.py",
    "tests/web/test_app_server.py",
    "tests/web/test_serve.py",
    "tests/workflows/test_decisions.py",
    "tests/workflows/test_inspection.py",
    "tests/workflows/test_resume.py",
    "tests/workflows/test_sorting.py",
    "tests/workflows/test_unsorting.py",
    "tests/workflows/test_update.py",
]

# These need the s3 extra, or the web client that comes with it.
LEFT_OUT = ["test_s3.py", "test_web_addresses.py"]

# The tests in FILES that cannot run there, by reason. A star stands for any text.
SKIPPED = {
    "it needs the web client that comes with the s3 extra": [
        "test_a_web_servers_classes_have_their_own_names*",
        "test_a_signed_address_is_sent_as_it_is_and_known_by_its_suffix",
        "test_no_message_holds_a_secret*",
    ],
    "it needs the full install": [
        "test_figures_are_marked_and_a_users_picture_stops_them",
        "test_bad_flags_are_refused?--device cuda*",
        "test_bad_flags_are_refused?--backbone resnet-18*",
    ],
    "Wine makes no symbolic links": [
        "test_a_class_folder_that_is_a_link_to_elsewhere_is_refused",
        "test_a_users_file_is_refused_early_even_through_a_link",
        "test_links_are_followed_but_not_in_circles",
        "test_a_file_that_is_reached_twice_is_sorted_once*",
    ],
    "Windows forbids the names that it gives files": [
        "test_names_stay_text",
        "test_a_name_cannot_steer_the_terminal",
        "test_two_spellings_are_one_class_and_capitals_are_pointed_out*",
    ],
    "Windows has no SIGTERM that a program can catch": [
        "test_sigterm_lets_requests_finish",
        "test_a_slow_upload_loses_its_place_and_holds_off_no_shutdown",
        "test_a_mishap_leaves_the_old_file?terminated-*",
    ],
    "Windows cannot limit the size of a process's files": [
        "test_a_mishap_leaves_the_old_file?full disk-*",
    ],
}


def pytest_configure(config):
    if config.args_source is not config.ArgsSource.ARGS:
        config.args = FILES


def pytest_ignore_collect(collection_path):
    return True if collection_path.name in LEFT_OUT else None


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.skip("it needs a browser"))
        for reason, patterns in SKIPPED.items():
            if any(fnmatchcase(item.name, pattern) for pattern in patterns):
                item.add_marker(pytest.mark.skip(reason))


def pytest_sessionfinish(session):
    """A run in which every test was skipped has shown nothing, so it fails."""
    is_worker = hasattr(session.config, "workerinput")
    outcomes = None if is_worker else session.config.pluginmanager.get_plugin("terminalreporter")
    if outcomes and not outcomes.stats.get("passed") and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
