import shutil

import pytest
from project import Project


@pytest.fixture(scope="session")
def finished(build_shared_directory):
    return Project(
        build_shared_directory(
            "finished", lambda directory: Project(directory).create_files().run_workflow()
        )
    )


@pytest.fixture
def project(finished, tmp_path):
    """A copy of a finished work directory, with new mtimes and an awkward name."""
    copy = tmp_path / "it's a $copy"
    return Project(shutil.copytree(finished.directory, copy, copy_function=shutil.copyfile))
