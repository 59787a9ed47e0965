import os
import shutil
import sys

import pytest

from .runtimes import c_library, check_restart, compare, cpp_loader


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
def test_the_loader_of_tf_serving_gives_the_models_answers(real, tmp_path):
    assert compare(cpp_loader(tmp_path), real.export, real.model, real.data, real.covariates) == 0


@pytest.mark.skipif(
    not os.environ.get("TFSTVAE_LIBTENSORFLOW"),
    reason="needs an older TensorFlow: set TFSTVAE_LIBTENSORFLOW to its libtensorflow.so",
)
def test_an_older_runtime_gives_the_models_answers(real, tmp_path):
    runtime = c_library(os.environ["TFSTVAE_LIBTENSORFLOW"], tmp_path)
    compare(runtime, real.export, real.model, real.data, real.covariates)
    check_restart(runtime, real.export, real.data, real.covariates)
