# From the repository's root: docker build --file deploy/Dockerfile --tag runmeter:0.2.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/runmeter \
    && python -m pip --python /opt/runmeter/bin/python install \
        --constraint constraints.txt '.[worker,receiver,web,catalog,export]'

FROM ${BASE}
COPY --from=build /opt/runmeter /opt/runmeter
ENV PATH=/opt/runmeter/bin:$PATH HOME=/nonexistent PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["runmeter"]
CMD ["worker"]
