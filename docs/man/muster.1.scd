muster(1)

# NAME

muster - start a job the moment its cloud node is ready, and show where the wait went

# SYNOPSIS

*muster* [*--config* _FILE_] _COMMAND_ [_OPTION_...]

# DESCRIPTION

Slurm releases a job whose nodes had to boot only in a pass that runs every 30 seconds. With Muster, an
agent on each node tells a hub beside slurmctld that the node is ready, and a gate has slurmctld start
the job at once. The hub records every step from submission to the first task.

Run these commands on the controller, as root or as the hub's user. The manual is in
_/usr/share/doc/muster_ (on Debian, _muster-controller_); begin with _install.md_.

# COMMANDS

*hub*
	Run the hub. See *muster-hub*(8).

*status* [*--all*] [*--json*]
	Show the nodes and the waiting jobs, and what each waits for. With *--all*, print a line for
	every one.

*doctor* [*--json*] [*--config-only*] [*--role* controller|node]
	Examine this host's configuration and the scheduler's, and print the cost and the remedy of each
	finding. It changes nothing. With *--config-only*, check only the file.

*keygen* [*--from-munge*[=_MUNGE_KEY_]] [_FILE_]
	Write a new cluster key, or one derived from the MUNGE key, to _FILE_ or else to *key_file*. It
	never overwrites.

*resume*, *suspend*, *resume-fail*
	The power programs. See *muster-resume*(8).

# OPTIONS

*--config* _FILE_
	Read _FILE_ in place of _/etc/muster/muster.conf_.

*--help*
	Print the usage, of *muster* or of a command.

*--version*
	Print the version.

# EXIT STATUS

0 on success, 1 on failure or if the doctor finds one, 2 if the usage or the configuration is wrong.

# ENVIRONMENT

*MUSTER_CONFIG*
	The configuration file, unless *--config* is given.

*MUSTER_DEBUG*
	With 1, log more.

# FILES

_/usr/share/muster/controller.conf_
	A commented example of the configuration.

# EXAMPLES

Set up a controller:

```
muster keygen --from-munge && chown slurm /etc/muster/key
systemctl start muster-hub
muster doctor
```

# SEE ALSO

*muster.conf*(5), *muster-agent*(8), *muster-gate*(8), *muster-hub*(8), *muster-resume*(8)
