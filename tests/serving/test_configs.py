import json
import re
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

FOLDER = Path(__file__).parents[2] / "serving"


def test_the_model_config_parses():
    (model,) = text_format.Parse(
        (FOLDER / "models.config").read_text(), ModelServerConfig()
    ).model_config_list.config
    assert (model.base_path, model.model_platform) == (f"/models/{model.name}", "tensorflow")


def test_the_batching_config_parses():
    # tensorflow-serving-api leaves out BatchingParameters, so the fields in use are declared here.
    names = ("max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads")
    file = descriptor_pb2.FileDescriptorProto(
        name="batching.proto", dependency=[wrappers_pb2.DESCRIPTOR.name]
    )
    message = file.message_type.add(name="BatchingParameters")
    for number, name in enumerate(names, 1):
        message.field.add(name=name, number=number, type_name=".google.protobuf.Int64Value")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    parameters = message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))()
    text_format.Parse((FOLDER / "batching.config").read_text(), parameters)
    assert all(parameters.HasField(name) for name in names)


def test_the_image_and_the_compose_file_start_the_same_pinned_server_on_loopback():
    image, compose = ((FOLDER / name).read_text() for name in ("Dockerfile", "compose.yaml"))
    assert re.findall(r"FROM (tensorflow/serving:[\d.]+)\n", image) == [re.search(r"image: (.*)", compose)[1]]
    flags = json.loads(re.search(r"CMD (.*)", image)[1])
    assert flags == re.findall(r"- (--.*)", compose)
    assert all((FOLDER / name).is_file() for name in re.findall(r"/config/(\S+)", " ".join(flags)))
    assert re.findall(r"- (\S*\d:\d+)\n", compose) == ["127.0.0.1:8500:8500"]
