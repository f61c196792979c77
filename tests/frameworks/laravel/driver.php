<?php
// Drives Laravel's queue and worker for the tests: driver.php URL VERB OPTIONS

use Illuminate\Queue\WorkerOptions;

require __DIR__ . '/queue.php';

class Job
{
    public function fire($job, $act)
    {
        while ($act === 'hold') {
            sleep(1);
        }
        if ($act === 'fail') {
            throw new RuntimeException('as asked');
        }
        $job->delete();
    }
}

[, $url, $verb, $options] = $argv;
$options = json_decode($options, true);
[$queue, $worker] = connect($url, $options['retryAfter'] ?? 3600);

switch ($verb) {
    case 'enqueue':
        for ($left = $options['count'] ?? 1; $left > 0; $left--) {
            $job = [Job::class, $options['act'] ?? '', $options['queue']];
            isset($options['delay']) ? $queue->later($options['delay'], ...$job) : $queue->push(...$job);
        }
        echo "null\n";
        break;
    case 'size':
        echo array_sum(array_map([$queue, 'size'], $options['queues'])), "\n";
        break;
    case 'work':
        $settings = new WorkerOptions(backoff: 100, timeout: 0, sleep: 0.1, maxTries: 5);
        exit($worker->daemon('default', implode(',', $options['queues']), $settings));
    default:
        throw new InvalidArgumentException("unknown verb $verb");
}
