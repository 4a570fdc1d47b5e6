# Builds for amd64 and arm64. The compiler runs on the build machine's own architecture.
ARG BUILDER=rust:1.95-bookworm
FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY scripts/build-static scripts/
RUN scripts/build-static "$TARGETARCH" /aws-auth-guard

FROM scratch
COPY --from=build /aws-auth-guard /aws-auth-guard
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/aws-auth-guard"]
CMD ["serve"]
