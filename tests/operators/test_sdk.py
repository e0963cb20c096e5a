import subprocess
import sys

USER_PROGRAM = """
import sys
import reliomics.operators.sdk as sdk
assert "monai.transforms" not in sys.modules, "importing the operators must not import all of MONAI"
assert "torch" not in sys.modules

from monai.deploy.core.models import torch_model, triton_model
assert torch_model.torch.ones(2).sum() == 2 and triton_model.httpclient.InferenceServerClient
import tritonclient.grpc
assert tritonclient.grpc.InferenceServerClient

import monai.deploy
assert monai.deploy.core.Application is sdk.Application
assert monai.transforms.Compose and monai.__version__

from monai.deploy.operators import DICOMDataLoaderOperator
assert issubclass(DICOMDataLoaderOperator, sdk.Operator)
"""


def test_monai_imports_normally_after_the_operators():
    process = subprocess.run([sys.executable, "-c", USER_PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
