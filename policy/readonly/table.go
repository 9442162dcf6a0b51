package readonly

// readOnlyTable is every program that can be safe. See query for the notation.
//
// Left out on purpose:
//   - find, sed, awk, file, ss, journalctl and pagers, which can write or execute;
//   - git, which runs programs that a repository's configuration names;
//   - env, docker inspect and kubectl describe, which print environments;
//   - curl, dig, ping and their like, which send the caller's text to other hosts;
//   - pip, go, pm2 and their like, which may fetch or start something when asked a question.
var readOnlyTable = []query{
	// The shell's own.
	{"true, false, whoami, arch, logname, tty, users, hostid, lsmod, getenforce, runlevel, aa-status", "", none},
	{"pwd", "-LP", none},
	{"cd", "", directory},
	{"echo", "-neE", anyText},
	{"test", "-bcdefhLprsSwx", testOperands},
	{"printf", "", like(`([^%-]|%s)([^%]|%s)*`)}, // zsh evaluates the operands of %d, assignments included
	{"seq", "-w -s=", like(`( ?[0-9]{1,4}\b){1,3}`)},
	{"numfmt", "--to= --from= --field=", numbers},
	{"sleep", "", numbers},
	{"which, type", "-apt", anyText},
	{"command -v, command -V", "", idents},
	{"whereis", "-bms", idents},
	{"ulimit", "-aHSnucsv", none},
	{"printenv", "", like(`HOME|PATH|SHELL|USER|LANG|PWD|TZ`)},
	{"umask", "-S", none},

	// Names and metadata.
	{"ls, dir, vdir", "-1aAbBcCdfFgGhHiklLmnNopqQrRsStuUvxXZ -Iw= --ignore= --hide= --width= --format= --indicator-style= --quoting-style= " +
		"--dereference --no-group --author --all --almost-all --human-readable --directory --inode --reverse --recursive " +
		"--size --si --classify --full-time --group-directories-first --numeric-uid-gid --context --color? --sort= --time= --time-style= --block-size=", lsOperands},
	{"tree", "-adfFhipsugDCnrtlx -L= -I= -P= --du --dirsfirst --noreport", ownParser(trees)},
	{"du", "-abchHkLmPsSx -dBt= --all --bytes --total --human-readable --si --summarize --one-file-system --apparent-size --inodes " +
		"--time? --max-depth= --threshold= --exclude= --block-size=", trees},
	{"stat", "-Lft -c= --dereference --file-system --terse --format= --printf=", names},
	{"readlink", "-efmnqsv --canonicalize", names},
	{"realpath", "-eLmPqs --relative-to=", names},
	{"basename", "-a -s=", anyText},
	{"dirname", "", anyText},
	{"namei", "-lmovx", names},
	{"getfacl", "-acdenpt", names},
	{"getcap", "-v", names},
	{"lsattr", "-adl", names},
	{"mountpoint", "-dqx", names},

	// Content.
	{"cat", "-AbeEnstTuv --number --number-nonblank --show-all --show-ends --show-tabs --squeeze-blank", files},
	{"head", "-# -qv -cn= --lines= --bytes= --quiet --verbose", files},
	{"tail", "-# -fFqv -cn= --lines= --bytes= --quiet --verbose --retry --follow?", files},
	{"tac, rev, cksum, sum", "", files},
	{"zcat, bzcat, xzcat, zstdcat", "-f", files},
	{"nl", "-bnsvw=", files},
	{"wc", "-clLmw --bytes --chars --lines --words --max-line-length", files},
	{"grep, egrep, fgrep", "-# -abcEFGhHiIlLnoPqrRsvwxzZ -ABCem= -f< --extended-regexp --fixed-strings --perl-regexp --ignore-case " +
		"--invert-match --word-regexp --line-regexp --count --files-with-matches --files-without-match --only-matching --quiet --silent " +
		"--no-messages --line-number --with-filename --no-filename --text --recursive --line-buffered --color? --colour? --regexp= --file< " +
		"--max-count= --after-context= --before-context= --context= --include= --exclude= --exclude-dir= --binary-files=",
		refuse(`^--context$`, "only some versions take the next word; use -C", grepOperands)},
	{"zgrep", "-acEFhHilnovwx -ABCem=", grepOperands},
	{"cut", "-s -bcdf= --complement --only-delimited --bytes= --characters= --delimiter= --fields= --output-delimiter=", files},
	{"sort", "-bcCdfghiMnrRsuV -kt= --numeric-sort --human-numeric-sort --general-numeric-sort --version-sort --reverse --unique " +
		"--ignore-case --stable --key= --field-separator=", files},
	{"uniq", "-cdDiu -fsw= --count --repeated --unique --ignore-case", oneFile},
	{"tr", "-cCds", anyText},
	{"column", "-tx -cs=", files},
	{"paste", "-s -d=", files},
	{"comm", "-123", files},
	{"join", "-i -12ajtv=", files},
	{"fold, fmt", "-s -w=", files},
	{"expand", "-t=", files},
	{"diff", "-abBciqsuwy -CUW= --brief --side-by-side --suppress-common-lines --ignore-all-space --ignore-case --unified? --color?", diffOperands},
	{"cmp", "-bls -n= --silent", files},
	{"md5sum, sha1sum, sha224sum, sha256sum, sha384sum, sha512sum, b2sum", "-bt --tag", files},
	{"shasum", "-a=", files},
	{"base64", "-d -w= --decode", oneFile},
	{"strings", "-a -nt=", refuse(`^@`, "@ names a file of arguments", files)},
	{"od", "-abcdovx -AjNt=", files},
	{"hexdump", "-bcCdovx -ns=", files},
	{"xxd", "-cgls=", ownParser(oneFile)},
	{"jq", "-cCeMrS --raw-output --compact-output --sort-keys", jqOperands},
	{"openssl x509", "'-in< '-noout '-text '-dates '-enddate '-startdate '-subject '-issuer '-serial '-fingerprint '-sha256 '-checkend= '-ext=", refuse(`:`, "a URL would be fetched", none)},

	// The machine.
	{"hostname", "-aAdfiIs --alias --all-fqdns --domain --fqdn --long --ip-address --all-ip-addresses --short", none},
	{"date", "", like(`(\+[^ ]*)?`)},
	{"cal", "-13jmy", numbers},
	{"uname", "-aimnoprsv --all --kernel-name --kernel-release --kernel-version --machine --nodename --operating-system", none},
	{"uptime", "-ps --pretty --since", none},
	{"nproc", "--all", none},
	{"free", "-bghklmtw -cs= --bytes --kilo --mega --giga --kibi --mebi --gibi --human --si --total --wide", none},
	{"lsb_release", "-acdirs --all --short", none},
	{"hostnamectl, hostnamectl status, timedatectl, timedatectl status, timedatectl show, timedatectl timesync-status, localectl, localectl status", "--no-pager", none},
	{"loginctl list-sessions, loginctl list-users, resolvectl status, systemd-analyze, systemd-analyze time, systemd-analyze blame", "--no-pager", none},
	{"systemd-detect-virt", "-cv", none},
	{"systemctl status, systemctl --no-pager status", "-al -n= --all --full --no-pager --lines=", idents},
	{"lscpu", "-abceJpx --json --extended?", none},
	{"lsmem, lsipc, lslocks, lsns", "-J", none},
	{"lspci", "-Dkmntv -ds=", none},
	{"lsusb", "-tv -ds=", none},
	{"lshw", "'-short '-businfo '-json '-class= -C=", ownParser(none)},
	{"dmidecode", "-q -st= --type= --string=", none},
	{"lsscsi", "-glsv", none},
	{"numactl --hardware, numactl -H, numastat, numastat -m, ntpq -p, ntpq -pn, getsebool -a, apparmor_status", "", none},
	{"modinfo", "-adlnp -F=", idents},
	{"sensors", "-Afu", none},
	{"nvidia-smi", "-Lq --query-gpu= --format=", none},
	{"dmesg", "-HkLPrtTux -fl= --ctime --human --kernel --decode --nopager --color? --level= --facility= --since= --until=", none},
	{"sysctl", "-aenN --all --values", like(`( ?\w[\w.-]*)*`)},
	{"getconf", "-a", oneWord},
	{"locale", "-am", none},
	{"sestatus", "-bv", none},
	{"chronyc tracking, chronyc sources, chronyc sourcestats", "-v", none},

	// Processes and load.
	{"ps", "-aAdefFHjlLTwxy -CgGoptuU= --forest --no-headers --no-header --sort= --pid= --ppid= --user= --format=", psOperands},
	{"pgrep", "-acfilnovx -dgGPstuU= --count --full --list-name --list-full --exact --newest --oldest", anyText},
	{"pidof", "-sx", anyText},
	{"pstree", "-aAcghlnpsStTuU", oneWord},
	{"top", "-1bcHi -dnopuUw=", needs("-b", none)},
	{"pmap", "-dqxX", numbers},
	{"fuser", "-muv -n=", ownParser(refuse(`,`, "that would look up a host", names))},
	{"pwdx", "", numbers},
	{"lsof", "-alnPRtUw -i? -cdpsu=", refuse(`^\+([^dDL]|[dD].|L[^1]|L1.)|@|^-[^cipu]*s[^:]*$`, "that option may write or look up a host", names)},
	{"vmstat", "-adDfmnstw -S= --wide --stats", numbers},
	{"iostat", "-cdhkmNptxyz", like(`[\w ]*`)},
	{"mpstat", "-Au -IP=", ownParser(numbers)},
	{"pidstat", "-dhlrstuw -Cp=", ownParser(numbers)},
	{"sar", "-bBdpqrSuwW -nPse=", ownParser(numbers)},
	{"ipcs", "-almqsu", none},

	// Accounts.
	{"id", "-gGnruZ --user --group --groups --name", idents},
	{"groups, getent passwd, getent group, getent services, getent protocols", "", idents},
	{"who", "-abdHlpqrtTu --all --boot", like(`|am i`)},
	{"w", "-fhisu", oneWord},
	{"last, lastb", "-# -aFiRwx -nst=", idents},
	{"lastlog", "-btu=", none},
	{"pinky, quota", "-s", idents},
	{"atq, mailq, postqueue -p, supervisorctl status, fail2ban-client status, pg_lsclusters", "", oneWord},
	{"chage -l", "", oneWord},
	{"crontab -l", "-u=", none},

	// Storage.
	{"df", "-ahHiklmPT -Btx= --all --human-readable --si --inodes --local --portability --print-type --total --output? --type= --exclude-type= --block-size=", names},
	{"lsblk", "-abdDfiJlmnOpPrsSt -eIox= --all --bytes --fs --json --list --nodeps --noheadings --paths --output=", names},
	{"findmnt", "-AbDJlmnrRsu -oOStT= --df --verify --fstab --json --list --noheadings --real --output= --types= --target=", names},
	{"mount", "-l -t=", none},
	{"blkid", "-os=", names},
	{"swapon", "-s --summary --show? --bytes --noheadings", needs("-s --summary --show", none)},
	{"losetup", "-al --all --list", none},
	{"fdisk -l, tune2fs -l, xfs_info", "", names},
	{"lvs, vgs, pvs, lvdisplay, vgdisplay, pvdisplay", "-av -o= --noheadings --units=", names},
	{"mdadm --detail", "--scan", names},
	{"smartctl", "-aAHix", names},
	{"zfs list", "-Hpr -dost=", names},
	{"zpool status, zpool list, zpool iostat", "-Hpvx", idents},
	{"btrfs filesystem df, btrfs filesystem show, btrfs filesystem usage, btrfs subvolume list", "", names},

	// The network.
	{"ip addr, ip addr show, ip route, ip route show", "", none},
	{"netstat", "-46aeilnoprstuvwxW --all --listening --numeric --program --route --tcp --udp --statistics", none},
	{"ifconfig", "-as", netDevice},
	{"route", "-en", none},
	{"arp", "-aen", none},
	{"nmcli device status, nmcli connection show, networkctl list, bridge link, tc qdisc show, exportfs -v, nfsstat", "", none},
	{"ethtool", "-gikS", netDevice},
	{"iptables, ip6tables", "-LSnvx -t= --list --list-rules --numeric --verbose --line-numbers", needs("-L -S --list --list-rules", oneWord)},
	{"nft list ruleset, nft list tables, ufw status, ufw status verbose, ufw status numbered", "", none},
	{"firewall-cmd", "--state --list-all --list-ports --list-services --get-active-zones --get-default-zone --zone=", none},

	// Packages.
	{"dpkg -l, dpkg -L, dpkg -s, dpkg --list, dpkg --status, dpkg --get-selections, dpkg --print-architecture, dpkg-query -l, dpkg-query -L, dpkg-query -s, dpkg-query -W", "", idents},
	{"dpkg -S, dpkg-query -S", "", names},
	{"apt list", "-a --installed --upgradable", idents},
	{"apt show, apt policy, apt-cache policy, apt-cache show, apt-cache search, apt-cache depends, apt-cache madison, apt-mark showhold", "", idents},
	{"rpm -q, rpm -qa, rpm -qi, rpm -ql, rpm -qc", "--last", idents},
	{"dnf list installed, yum list installed, apk info, pacman -Q, pacman -Qi, snap list", "", idents},

	// Containers.
	{"docker ps, docker container ls, podman ps", "-alqs -fn= --all --quiet --size --no-trunc --filter=", none},
	{"docker images, docker image ls, podman images", "-aq -f= --all --quiet --digests --filter=", oneWord},
	{"docker logs, podman logs", "-ft -n= --follow --timestamps --tail= --since= --until=", oneWord},
	{"docker stats, podman stats", "-a --all --no-stream", idents},
	{"docker version, docker info, docker system df, docker volume ls, docker network ls, docker compose ps, docker service ls, docker node ls, podman version", "", none},
	{"docker port, docker top", "", oneWord},
	{"kubectl get", "-A -lno= --all-namespaces --show-labels --no-headers --namespace= --selector= --sort-by= --field-selector=", kubeOperands},
	{"kubectl logs", "-fp -cln= --follow --previous --timestamps --container= --namespace= --tail= --since=", like(`\w[\w./-]*( \w[\w-]*)?`)},
	{"kubectl version, kubectl cluster-info, kubectl config current-context", "--client", none},
	{"helm list, crictl ps, crictl pods, crictl images, virsh list", "-aA -n= --all", none},
	{"kubectl top", "-A -n= --all-namespaces --containers --namespace= --sort-by=", idents},

	// Versions.
	{"nginx -v, nginx -V, apache2 -v, httpd -v, haproxy -v, ssh -V, openssl version, openssl version -a, java -version, php -v, node -v, python3 -V, ruby -v, perl -v", "", none},
	{"bash --version, curl --version, docker --version, gcc --version, git --version, java --version, node --version, npm --version, php --version, " +
		"psql --version, mysql --version, python --version, python3 --version, redis-server --version", "", none},
}
