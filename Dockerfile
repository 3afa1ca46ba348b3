FROM node:22-bookworm-slim AS node

FROM rust:1.95-bookworm AS build
COPY --from=node /usr/local/bin/ /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/ /usr/local/lib/node_modules/
WORKDIR /source
COPY . .
RUN WAYSIDE_CONSOLE=required cargo build --release --locked --package wayside

FROM debian:bookworm-slim
COPY --from=build /source/target/release/wayside /usr/local/bin/
RUN useradd --system --uid 8470 wayside && install --directory --owner wayside --mode 700 /data
USER wayside
VOLUME /data
EXPOSE 8470
ENTRYPOINT ["wayside"]
CMD ["serve", "--data", "/data", "--listen", "0.0.0.0:8470"]
