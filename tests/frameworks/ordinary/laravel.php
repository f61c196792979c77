<?php
// Laravel with its defaults: laravel.php URL VERB JOB

use Illuminate\Queue\WorkerOptions;

require __DIR__ . '/../laravel/queue.php';

class Job
{
    public function fire($job, $data)
    {
        file_put_contents($data['record'], "started\n", FILE_APPEND);
        // A signal ends a sleep early.
        for ($end = time() + $data['seconds']; time() < $end;) {
            sleep(1);
        }
        file_put_contents($data['record'], "finished\n", FILE_APPEND);
        $job->delete();
    }
}

[, $url, $verb, $job] = $argv;
// As in the stock config/queue.php.
[$queue, $worker] = connect($url, 90);

if ($verb === 'send') {
    $queue->push(Job::class, json_decode($job, true));
} else {
    exit($worker->daemon('default', 'default', new WorkerOptions));
}
