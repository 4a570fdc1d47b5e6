# Builds for amd64 and arm64. The compiler runs on the build machine's own architecture.
ARG BUILDER=rust:1.95-bookworm
FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
# "aws" for the watcher's image, which also needs the public CAs.
ARG FEATURES=
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY scripts/build-static scripts/
RUN mkdir /out && scripts/build-static "$TARGETARCH" /out/aws-auth-guard "$FEATURES" && if [ "$FEATURES" ]; then \
      mkdir -p /out/etc/ssl/certs && cat /usr/share/ca-certificates/mozilla/*.crt >/out/etc/ssl/certs/ca-certificates.crt; fi

FROM scratch
COPY --from=build /out /
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/aws-auth-guard"]
CMD ["serve"]
