FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci --omit=dev

FROM node:22-bookworm-slim
COPY --from=build /app /app
WORKDIR /app
USER 1000:1000
ENTRYPOINT ["node", "node_modules/.bin/kubactor"]
CMD ["run", "."]
