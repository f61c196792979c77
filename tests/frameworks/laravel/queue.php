<?php
// A Laravel queue on Redis and its worker, with no application around them.

use Illuminate\Container\Container;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Events\Dispatcher as Events;
use Illuminate\Events\Dispatcher;
use Illuminate\Queue\Capsule\Manager;
use Illuminate\Queue\Worker;
use Illuminate\Redis\RedisManager;

require 'Illuminate/autoload.php';

class Complaints implements ExceptionHandler
{
    public function report(Throwable $e) { fwrite(STDERR, "$e\n"); }
    public function shouldReport(Throwable $e) { return true; }
    public function render($request, Throwable $e) { throw $e; }
    public function renderForConsole($output, Throwable $e) { throw $e; }
}

function connect(string $url, int $retryAfter): array
{
    $app = new Container;
    $app->instance(Events::class, $events = new Dispatcher($app));
    $app->instance('redis', new RedisManager($app, 'phpredis', [
        'options' => ['prefix' => 'shop_database_'],
        'default' => [
            'host' => parse_url($url, PHP_URL_HOST),
            'port' => parse_url($url, PHP_URL_PORT),
            'database' => (int) substr(parse_url($url, PHP_URL_PATH) ?? '', 1),
        ],
    ]));
    $manager = new Manager($app);
    $manager->addConnection(['driver' => 'redis', 'queue' => 'default', 'retry_after' => $retryAfter]);
    return [$manager->getConnection(), new Worker($manager->getQueueManager(), $events, new Complaints, fn () => false)];
}
