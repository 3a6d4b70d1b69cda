# From the top of the repository: docker build -f deploy/Dockerfile -t warmlog .
ARG RUST_IMAGE=rust:1.95-trixie

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin warmlog && deploy/image-root.sh target/release/warmlog /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/warmlog"]
