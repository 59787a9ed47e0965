# From the repository's top folder, with an export in models/city:
#   docker build -f serving/Dockerfile -t city .
#   docker run --rm -p 127.0.0.1:8500:8500 city
FROM tensorflow/serving:2.20.0

COPY serving/models.config serving/batching.config /config/
COPY models /models

USER 65534:65534
EXPOSE 8500
ENTRYPOINT ["tensorflow_model_server"]
CMD ["--port=8500", "--model_config_file=/config/models.config", "--enable_batching=true", "--batching_parameters_file=/config/batching.config", "--enable_serialization_as_tensor_content=true"]
