#!/bin/sh
# Makes a web server of a test's machine: nginx in front of an application.
# It runs as root in that machine's namespaces, and writes only to its own mounts.
# Usage: machine.sh DATABASE_PASSWORD API_TOKEN SESSION_KEY
set -e
PATH=$PATH:/usr/sbin:/sbin

cp /etc/nginx/mime.types /run
for place in /etc/nginx /etc/logrotate.d /var/lib/nginx /srv /usr/local/bin; do
	mount -t tmpfs -o mode=755 none "$place"
done
mount -t tmpfs -o mode=755,size=16m none /var/log
mkdir -p /etc/nginx/sites-available /etc/nginx/sites-enabled /var/log/nginx /var/log/shop /srv/shop/releases/v1
mv /run/mime.types /etc/nginx

cat >/etc/nginx/nginx.conf <<'END'
user plain nogroup;
worker_processes 1;
pid /run/nginx.pid;
error_log /var/log/nginx/error.log;
events { worker_connections 256; }
http {
    include mime.types;
    access_log /var/log/nginx/access.log;
    keepalive_timeout 65;
    include sites-enabled/*;
}
END
cat >/etc/nginx/sites-available/shop <<END
server {
    listen 80 default_server;
    location / {
        proxy_pass http://127.0.0.1:8080;
        proxy_set_header Authorization "Bearer $2";
    }
}
END
ln -s ../sites-available/shop /etc/nginx/sites-enabled/shop

cat >/etc/logrotate.d/shop <<'END'
/var/log/shop/*.log {
    monthly
    rotate 12
}
END
cat >/srv/shop/app.ini <<END
[server]
port = 8080
log_level = debug

[database]
url = postgres://shop:$1@db.internal/shop
password = $1
END
echo "SESSION_KEY=$3" >/srv/shop/.env
echo ok >/srv/shop/releases/v1/health
echo 'shop v1' >/srv/shop/releases/v1/index.html
ln -s releases/v1 /srv/shop/current
echo "2027-01-04T09:00:00Z DEBUG calling billing with api_token=$2" >/var/log/shop/app.log

cat >/usr/local/bin/shop-restart <<'END'
#!/bin/sh
if [ -s /run/shop.pid ]; then
	kill "$(cat /run/shop.pid)"
	while kill -0 "$(cat /run/shop.pid)" 2>/dev/null; do sleep 0.02; done
fi
port=$(sed -n 's/^port = //p' /srv/shop/app.ini)
busybox httpd -f -p "127.0.0.1:$port" -h /srv/shop/current </dev/null >/dev/null 2>&1 &
echo $! >/run/shop.pid
until ss -ltn | grep -q ":$port "; do sleep 0.02; done
END
printf '#!/bin/sh\nwhile :; do sleep 1000; done\n' >/usr/local/bin/shop-worker
chmod 755 /usr/local/bin/shop-restart /usr/local/bin/shop-worker

/usr/local/bin/shop-restart
/usr/local/bin/shop-worker --queue orders "--db-password=$1" </dev/null >/dev/null 2>&1 &
nginx
