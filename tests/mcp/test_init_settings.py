"""The outlive.toml that `outlive init` writes."""

import re
import tomllib

from outlive.settings import ProfileSettings, RunSettings, Settings, read_settings


def test_it_holds_every_setting_and_shows_the_true_defaults(cli, workspace):
    cli("init")
    file = workspace / "outlive.toml"
    written = file.read_text()
    assert read_settings(workspace) == Settings()

    uncommented = re.sub(r"(?m)^#(?=\S)", "", written)
    file.write_text(re.sub(r"(?m)^.*# example$", "", uncommented))
    assert read_settings(workspace) == Settings()

    file.write_text(uncommented)
    assert read_settings(workspace).agents
    assert tomllib.loads(uncommented)["run"].keys() == set(RunSettings.__struct_fields__)
    assert set(ProfileSettings.__struct_fields__) <= set(re.findall(r"\w+", written))
