services:
  coverset:
    build: .
    environment:
      COVERSET_ADMIN_KEY: ${COVERSET_ADMIN_KEY:?set it to a random secret of at least 16 characters}
      COVERSET_DATABASE_URL: postgresql://coverset@postgres/coverset
      # Kept out of the URL, where characters such as @, / and % would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
      # A name without a value takes it from the shell or .env, if it is set there. `env_file` would also let in
      # what is meant for a run outside the container, such as PGPORT or PGSSLMODE.
      COVERSET_DATABASE_TIMEOUT:
      COVERSET_DATABASE_CONNECTIONS:
      COVERSET_BODY_TIMEOUT:
      COVERSET_KEEP_ALIVE_TIMEOUT:
      COVERSET_IDEMPOTENCY_HOURS:
      COVERSET_WEBHOOK_HOSTS:
      COVERSET_LOG_REQUESTS:
      COVERSET_ROOT_PATH:
      COVERSET_MAX_CALIBRATION_BYTES:
      COVERSET_MAX_FILE_BYTES:
      COVERSET_MAX_EXAMPLES:
      COVERSET_MAX_PREDICT_BYTES:
      COVERSET_MAX_ITEMS:
      COVERSET_MAX_CLASSES:
      COVERSET_MAX_OUTCOMES:
      COVERSET_MAX_LABELLED_REQUESTS:
      COVERSET_MAX_WAITING:
      COVERSET_MAX_WAITING_BYTES:
    ports:
      # Plain HTTP carries the key in clear, so only this machine sees the port unless told otherwise.
      - "${COVERSET_PUBLISH:-127.0.0.1:8000}:8000"
    depends_on:
      postgres:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: coverset
      POSTGRES_DB: coverset
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    volumes:
      - records:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the temporary server that initialises the database listens on a Unix socket only.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=coverset"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  records:
