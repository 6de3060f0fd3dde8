-- Scheduled jobs whose latest finished turn failed.
SELECT job_id, job_schedule, job_creator, last_finished_at, last_error_type, error_count, turn_count
FROM runmeter.agent_jobs
WHERE last_outcome = 'error'
ORDER BY last_finished_at DESC;
