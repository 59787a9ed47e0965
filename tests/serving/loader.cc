// Runs an export as TF-Serving does: the C++ loader, with XLA off.
//
//   loader EXPORT REQUEST...
//
// A REQUEST is a folder named SIGNATURE.anything with a file in.NAME, a TensorProto, for each input.
// It gets a file out.NAME for each output, in TF-Serving's default encoding, or a file named error.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tensorflow/cc/saved_model/loader.h"
#include "tensorflow/cc/saved_model/util.h"
#include "tensorflow/compiler/jit/flags.h"

namespace fs = std::filesystem;
namespace tf = tensorflow;

absl::Status Answer(const tf::SavedModelBundle& bundle, const fs::path& folder) {
  const tf::SignatureDef& signature = bundle.GetSignatures().at(folder.stem().string());
  google::protobuf::Map<std::string, tf::TensorProto> request;
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().extension().string().substr(1);
    TF_RETURN_IF_ERROR(tf::ReadBinaryProto(tf::Env::Default(), entry.path().string(), &request[name]));
  }
  std::vector<std::pair<std::string, tf::Tensor>> inputs;
  TF_RETURN_IF_ERROR(tf::saved_model::GetInputValues(signature, request, inputs));

  std::vector<std::string> names, tensors;
  for (const auto& [name, info] : signature.outputs()) {
    names.push_back(name);
    tensors.push_back(info.name());
  }
  std::vector<tf::Tensor> outputs;
  TF_RETURN_IF_ERROR(bundle.GetSession()->Run(inputs, tensors, {}, &outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    tf::TensorProto proto;
    outputs[i].AsProtoField(&proto);
    TF_RETURN_IF_ERROR(tf::WriteBinaryProto(tf::Env::Default(), (folder / ("out." + names[i])).string(), proto));
  }
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  tf::DisableXlaCompilation();
  tf::SavedModelBundle bundle;
  absl::Status loaded = tf::LoadSavedModel({}, {}, argv[1], {"serve"}, &bundle);
  if (!loaded.ok()) {
    std::cerr << loaded << "\n";
    return 1;
  }
  for (int i = 2; i < argc; ++i) {
    absl::Status status = Answer(bundle, argv[i]);
    if (!status.ok()) std::ofstream(fs::path(argv[i]) / "error") << status;
  }
}
