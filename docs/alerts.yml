# Example Prometheus rules, for a scrape job named coverset. Fit the thresholds to your traffic.
groups:
  - name: coverset-service
    rules:
      - alert: CoversetDown
        expr: up{job="coverset"} == 0 or coverset_database_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} or its database does not answer."
      - alert: CoversetFailing
        expr: sum(rate(coverset_requests_total{status=~"5.."}[5m])) / sum(rate(coverset_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of requests fail. Look for overload, a full disk or a held lock.
      - alert: CoversetSlow
        expr: >
          histogram_quantile(0.99, sum by (le) (
            rate(coverset_request_duration_seconds_bucket{route="/v1/predictors/{name}/predict"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One prediction request in a hundred takes over half a second.
      - alert: CoversetSealingBehind
        expr: max(coverset_unsealed_records) > 50000
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Records are stored faster than they are sealed.
      - alert: CoversetIndexingBehind
        expr: max(coverset_index_lag_seconds) > 60
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Indexing fails or a rebuild is under way, so searches, reports and drift alarms are out. Read the log.

  - name: coverset-models
    rules:
      - alert: CoversetDrift
        expr: max by (project, predictor, model_version) (coverset_drift_alarm) == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.predictor }} has an open drift alarm. Read its report, then recalibrate or acknowledge it."
      # No alarm can fire without labels. Allow for the time that yours take.
      - alert: CoversetLabelsStopped
        expr: >
          time() - max by (project, predictor) (coverset_last_outcome_timestamp_seconds) > 2 * 86400
          and on (project, predictor) sum by (project, predictor) (rate(coverset_predictions_total[1d])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.predictor }} still predicts, but has had no outcome for two days."
      # A prompt to look, not a test: the interval is not made to be watched continuously, and a sound
      # calibration's own coverage can lie a little below its target.
      - alert: CoversetCoverageLow
        expr: max by (project, predictor, model_version) (coverset_coverage_target - coverset_coverage_upper) > 0.02
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Observed coverage of {{ $labels.predictor }} is well below its target."
      - alert: CoversetFewAccepted
        expr: >
          sum by (project, predictor) (rate(coverset_predictions_total{action!="accept"}[1h]))
          / sum by (project, predictor) (rate(coverset_predictions_total[1h])) > 0.5
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Most answers of {{ $labels.predictor }} are empty or oversized."
