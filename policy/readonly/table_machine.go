package readonly

func init() { addEffectOnly(moreMachineForms) }

// These are written for coreutils 9.1, util-linux 2.38, procps-ng 4.0, pciutils 3.9, dmidecode 3.4,
// lm-sensors 3.6, chrony 4.3, ipmitool 1.8 and nvidia-smi 535.

// machineForms are programs that describe the machine and its system.
var machineForms = []form{
	{
		names: "hostname",
		flags: "-a -A -d -f -i -I -s --alias --all-fqdns --domain --fqdn --long --ip-address " +
			"--all-ip-addresses --short",
		output: facts,
	},
	{
		names:          "date",
		flags:          "-R -u --rfc-email --rfc-2822 --utc --universal",
		valued:         "-d -r --date --reference --rfc-3339",
		optional:       "-I --iso-8601",
		computedValues: "-d --date",
		output:         facts,
		operands:       safeOnlyIf(`date( \+[^ ]*)?`, dateFormat),
	},
	{names: "cal", flags: "-1 -3 -j -m -y", operands: numbers},
	{
		names: "uname",
		flags: "-a -i -m -n -o -p -r -s -v --all --kernel-name --kernel-release --kernel-version --machine " +
			"--nodename --operating-system",
		output: facts,
	},
	{names: "uptime", flags: "-p -s --pretty --since", output: facts},
	{names: "nproc", flags: "--all", output: facts},
	{
		names: "free",
		flags: "-b -g -h -k -l -m -t -w --bytes --kilo --mega --giga --kibi --mebi --gibi --human --si " +
			"--total --wide",
		valued: "-c -s --count --seconds",
		output: facts,
	},
	{names: "lsb_release", flags: "-a -c -d -i -r -s --all --short --codename --description --id --release", output: facts},
	{names: "lscpu", flags: "-a -b -c -e -J -p -x --json", optional: "--extended --parse", output: facts},
	{names: "lsmem, lsipc, lslocks, lsns", flags: "-J -n -r --json", valued: "-o -p -t --output"},
	{names: "lspci", flags: "-b -D -k -m -n -t -v", valued: "-d -s", computedValues: "-s", output: facts},
	{names: "lsusb", flags: "-t -v", valued: "-d -s", output: facts},
	{names: "lshw", flags: "-short -businfo -json", valued: "-class -c -C", operands: separateValues(none)},
	{names: "dmidecode", flags: "-q", valued: "-s -t --type --string", operands: none},
	{names: "lsscsi", flags: "-g -l -s -v", operands: none},
	{
		names: "numactl --hardware, numactl -H, numastat, numastat -m, ntpq -p, ntpq -pn, getsebool -a, " +
			"apparmor_status",
		operands: none,
	},
	{names: "modinfo", flags: "-a -d -l -n -p", valued: "-F", operands: identifiers},
	{names: "sensors", flags: "-A -f -j -u", output: facts, operands: eachMatches(`\w[\w*-]*`)},
	{
		names:  "nvidia-smi",
		flags:  "-L -q -x --list-gpus --query",
		valued: "-d -i -l --display --id --loop --query-gpu --query-compute-apps --format",
		output: facts,
		// It has options of several letters after one dash, such as -lgc, which sets clocks.
		operands: noWordMatches(`^-[^-].`, "write each option as a word of its own", none),
	},
	{
		names: "dmesg",
		flags: "-d -e -H -k -L -P -r -t -T -u -w -W -x --follow --notime --raw --reltime --userspace " +
			"--ctime --human --kernel --decode --nopager",
		valued:   "-f -l --level --facility --since --until --time-format",
		optional: "--color",
		operands: none,
	},
	{
		names:    "sysctl",
		flags:    "-a -A -b -e -n -N --all --values --names --ignore",
		valued:   "-r --pattern",
		operands: eachMatches(`\w[\w.-]*`),
	},
	{names: "getconf", flags: "-a", operands: oneIdentifier},
	{names: "locale", flags: "-a -m", operands: none},
	{names: "sestatus", flags: "-b -v", operands: none},
	{names: "chronyc tracking, chronyc sources, chronyc sourcestats", flags: "-v", globals: chronyGlobals},
}

var chronyGlobals = &form{flags: "-c -n -N"}

var moreMachineForms = []form{
	{names: "chronyc activity, chronyc ntpdata, chronyc serverstats", globals: chronyGlobals},
	{names: "nvidia-smi topo -m, nvidia-smi nvlink -s, rocm-smi, rocminfo, vainfo", output: facts},
	{names: "nvidia-smi dmon, nvidia-smi pmon", valued: "-c -d -s", operands: eachWordOneOption(none)},
	{
		names: "ntpstat, ntpq -np, efibootmgr, efibootmgr -v, mokutil --sb-state, " +
			"tuned-adm active, tuned-adm list, auditctl -l, " +
			"auditctl -s, cloud-init status, rfkill list, numactl --show, vcgencmd measure_temp, " +
			"vcgencmd get_throttled",
	},
	{
		names: under("ipmitool", "sensor, sensor list, sdr, sdr list, sdr elist, sel list, sel elist, sel info, "+
			"fru, fru print, mc info, chassis status, chassis power status, power status, dcmi power reading"),
	},
	{names: "udevadm info", flags: "-a --attribute-walk", valued: "-n -p -q --name --path --query", operands: paths},
}

var onlyFormat = eachMatches(`\+(?s:.*)`)

// dateFormat allows no operand but the format: any other is a time to set.
func dateFormat(a arguments) ([]Use, error) {
	switch {
	case len(a.operands) > 1:
		return nil, badOperands(a)
	case a.mayBeBSD && a.has("-d"):
		return nil, bsdError("date -d may set daylight saving time")
	}
	_, err := onlyFormat(a)
	return usesOf(Names, a.valuesOf("-r", "--reference")), err
}
