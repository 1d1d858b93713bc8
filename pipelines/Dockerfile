# The image that `light kube` runs. From the top of the checkout:
#
#   docker build -f pipelines/Dockerfile -t light-tf .                    for GPUs
#   docker build -f pipelines/Dockerfile -t light-tf --build-arg CUDA= .  for CPUs only
#
# CUDA's libraries come as wheels, and the node's NVIDIA runtime brings the driver. Gradients travel
# over Gloo.

FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake g++ make
RUN python -m venv /opt/light
ENV PATH=/opt/light/bin:$PATH
COPY LICENSE MANIFEST.in NOTICE README.md pyproject.toml setup.py /source/
COPY csrc /source/csrc
COPY light /source/light
ARG CUDA=1
RUN pip install --no-cache-dir "/source[hdfs]" ${CUDA:+"tensorflow[and-cuda]"}
RUN python -m light.horovod

FROM python:3.11-slim-bookworm
COPY --from=build /opt/light /opt/light
ENV PATH=/opt/light/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility PYTHONUNBUFFERED=1
ENTRYPOINT ["python", "-m", "light.train"]
