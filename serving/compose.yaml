# docker compose -f serving/compose.yaml up
# The models are mounted, so each new export is picked up while the server runs.
services:
  serving:
    image: tensorflow/serving:2.20.0
    user: "65534:65534"
    entrypoint: [tensorflow_model_server]
    command:
      - --port=8500
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --enable_serialization_as_tensor_content=true
    ports:
      # This port has no TLS and no login, and it also lets a caller replace the server's configuration.
      - 127.0.0.1:8500:8500
    volumes:
      - ../models:/models:ro
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
    restart: unless-stopped
