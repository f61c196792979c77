# Sidekiq with its defaults: sidekiq_app.rb URL VERB JOB

# A worker loads this file once more, as its application.
return if defined?(Job)

require "json"
require "socket"

# The lab's pods share the machine's host name, where a real pod has its own.
Socket.define_singleton_method(:gethostname) { ENV.fetch("HOSTNAME", "producer") }

ENV["REDIS_URL"], verb, job = ARGV
require "sidekiq/cli" if verb == "work"
require "sidekiq"

class Job
  include Sidekiq::Worker

  def perform(record, seconds)
    File.write(record, "started\n", mode: "a")
    sleep seconds
    File.write(record, "finished\n", mode: "a")
  end
end

if verb == "send"
  Job.perform_async(*JSON.parse(job).values_at("record", "seconds"))
else
  cli = Sidekiq::CLI.instance
  cli.parse(["-r", File.expand_path(__FILE__), *JSON.parse(job)["flags"]])
  cli.run
end
