# llmfold beside an application. It has no `ports`, so only this project's services reach it.
services:
  app:
    image: ${APP_IMAGE:-your-application}
    environment:
      OPENAI_BASE_URL: http://llmfold:8484/v1
      ANTHROPIC_BASE_URL: http://llmfold:8484
    depends_on:
      llmfold:
        condition: service_healthy

  llmfold:
    build: ..
    image: llmfold
    environment:
      # Empty: OpenAI, or Anthropic for the Messages API.
      LLMFOLD_UPSTREAM: ${LLMFOLD_UPSTREAM:-}
      LLMFOLD_SHUTDOWN_SECONDS: "30"
      # Nothing is deleted unless you set a limit.
      # LLMFOLD_RETENTION_DAYS: "30"
      # LLMFOLD_RETENTION_BYTES: 10GB
    volumes:
      - recordings:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    stop_grace_period: 45s
    restart: unless-stopped

volumes:
  recordings:
