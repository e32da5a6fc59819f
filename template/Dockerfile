# `kubactor image` makes a much smaller image. Use this file for what it cannot bundle, such as a native addon.

FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
# Only `kubactor image` uses the bundler's binary.
RUN npm ci --omit=dev && rm -rf node_modules/@rolldown/binding-*

FROM node:22-bookworm-slim
COPY --from=build /app /app
WORKDIR /app
USER 1000:1000
ENTRYPOINT ["node", "node_modules/.bin/kubactor"]
CMD ["run", "."]
