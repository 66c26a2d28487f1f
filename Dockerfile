ARG NODE_IMAGE=node:24-bookworm-slim

# Everything that is built or installed here is JavaScript, so one build serves every platform.
FROM --platform=$BUILDPLATFORM ${NODE_IMAGE} AS installed
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund

FROM installed AS build
COPY . .
RUN node scripts/build.js

# The optional packages are TypeScript, which one dependency names as a peer, and native code for this platform alone.
FROM installed AS dependencies
RUN npm prune --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund \
    && rm -r node_modules/@types node_modules/undici-types \
    && find node_modules -type f \( -name '*.d.ts' -o -name '*.d.[cm]ts' -o -name '*.map' \) -delete

# helm renders chart add-ons, and needs the system's authorities to reach their repositories.
FROM --platform=$BUILDPLATFORM buildpack-deps:bookworm-curl AS helm
ARG HELM_VERSION=4.2.0
ARG TARGETARCH
WORKDIR /download
RUN archive="helm-v${HELM_VERSION}-linux-${TARGETARCH}.tar.gz" \
    && curl -fsSL -O "https://get.helm.sh/${archive}" -O "https://get.helm.sh/${archive}.sha256sum" \
    && sha256sum --check "${archive}.sha256sum" \
    && tar -xzf "${archive}" --strip-components=1 --no-same-owner

FROM ${NODE_IMAGE}
COPY --from=helm /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=helm /download/helm /usr/local/bin/
COPY --from=dependencies /app/node_modules /app/node_modules
COPY --from=build /app/package.json /app/LICENSE /app/
COPY --from=build /app/dist /app/dist
RUN chmod +x /app/dist/cli/main.js && ln -s /app/dist/cli/main.js /usr/local/bin/troupe
ENV NODE_ENV=production HOME=/tmp TROUPE_LISTEN=:8080
USER 1000:1000
EXPOSE 8080
ENTRYPOINT ["troupe"]
CMD ["run"]
